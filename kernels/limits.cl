// Constants by floating-point type, so that a header can write one as a name plus its type's slot.
//
// A value above SQUARABLE, or below its reciprocal, has a normal square after it is divided or
// multiplied by SQUARING_SCALE.

#define EPSILON_float FLT_EPSILON
#define LARGEST_float FLT_MAX
#define SMALLEST_NORMAL_float FLT_MIN
#define LARGEST_LOGARITHM_float 88.0f
#define SQUARABLE_float 0x1p40f
#define SQUARING_SCALE_float 0x1p90f
#define HALF_PI_float M_PI_2_F
#define LN2_float M_LN2_F
#define LOG2E_float M_LOG2E_F
#define LOG10E_float M_LOG10E_F

#define EPSILON_double DBL_EPSILON
#define LARGEST_double DBL_MAX
#define SMALLEST_NORMAL_double DBL_MIN
#define LARGEST_LOGARITHM_double 709.0
#define SQUARABLE_double 0x1p400
#define SQUARING_SCALE_double 0x1p600
#define HALF_PI_double M_PI_2
#define LN2_double M_LN2
#define LOG2E_double M_LOG2E
#define LOG10E_double M_LOG10E
