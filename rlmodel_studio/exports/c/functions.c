/* The functions that a policy.c may need. Each paragraph is one, and is copied in only where it is used. */

static inline uint32_t bits_of(float x)
{
    union { float number; uint32_t bits; } both;
    both.number = x;
    return both.bits;
}

static inline float float_of(uint32_t bits)
{
    union { float number; uint32_t bits; } both;
    both.bits = bits;
    return both.number;
}

static inline double double_of(uint64_t bits)
{
    union { double number; uint64_t bits; } both;
    both.bits = bits;
    return both.number;
}

/* x held between -limit and limit; NaN stays. Compilers vectorise this on the bits, and not on the numbers. */
static inline float limited(float x, float limit)
{
    const int32_t size = (int32_t)(bits_of(x) & 0x7fffffffu), most = (int32_t)bits_of(limit);
    const int32_t is_over = -(int32_t)((size > most) & (size <= 0x7f800000));
    return float_of(bits_of(x) - (uint32_t)((size - most) & is_over));
}

/* The value of a finite float16. */
static inline float finite_half(uint16_t half)
{
    const uint32_t size = half & 0x7fffu, is_tiny = 0u - (size < 0x400u);
    const float shifted = float_of((size << 13) + 0x38000000u + (is_tiny & 0x00800000u));
    return float_of(bits_of(shifted - float_of(is_tiny & 0x38800000u)) | (uint32_t)(half & 0x8000u) << 16);
}

static inline float from_half(uint16_t half)
{
    const uint32_t special = (half & 0x7c00u) == 0x7c00u ? 0x7f800000u : 0u;
    return float_of(bits_of(finite_half(half)) | special);
}

/* The nearest float16, with ties to even. */
static inline uint16_t to_half(float x)
{
    const uint32_t sign = bits_of(x) >> 16 & 0x8000u, size = bits_of(x) & 0x7fffffffu;
    if (size >= 0x47800000u)
        return (uint16_t)(sign | (size > 0x7f800000u ? 0x7e00u : 0x7c00u));
    if (size < 0x38800000u)
        return (uint16_t)(sign | (bits_of(float_of(size) + 0.5f) - 0x3f000000u));
    return (uint16_t)(sign | (size - 0x38000000u + 0xfffu + (size >> 13 & 1u)) >> 13);
}

static inline float relu(float x)
{
    return x < 0.0f ? 0.0f : x;
}

/* A minimax fit, within 4e-7 of tanh. */
static inline float tanh_of(float any)
{
    const float x = limited(any, 9.0f), s = x * x;
    const float above = 1.0f + s * (0.13383976f + s * (3.49899e-3f + s * (2.0661162e-5f + s * 1.3419681e-8f)));
    const float below = 1.0f + s * (0.46717298f + s * (2.5890183e-2f + s * (3.2910283e-4f + s * 7.804672e-7f)));
    return limited(x * above / below, 1.0f);
}

static inline float sigmoid(float x)
{
    return 0.5f * tanh_of(0.5f * x) + 0.5f;
}

/* 2 to the power of n, times a series for the rest. The power comes in two halves, to reach 0 and infinity. */
static inline float exp_of(float any)
{
    const float x = limited(any, 105.0f);
    const uint32_t rounded = bits_of(x * 1.44269504f + 12582912.0f); /* its low bits now hold n */
    const uint32_t raised = (rounded - 0x4b400000u + 254u) & 0x1ffu;
    const float n = (float)((int32_t)raised - 254), r = x - n * 0.693145752f - n * 1.42860677e-6f;
    const float tail = 1.0f / 24 + r * (1.0f / 120 + r * (1.0f / 720 + r * (1.0f / 5040)));
    const float series = 1.0f + r * (1.0f + r * (0.5f + r * (1.0f / 6 + r * tail)));
    return series * float_of(raised / 2 << 23) * float_of((raised - raised / 2) << 23);
}

/* x is m times a power of 2, with m near 1, and log m is 2 atanh((m - 1) / (m + 1)). */
static inline float log_of(float x)
{
    if (!(x > 0.0f))
        return float_of(x == 0.0f ? 0xff800000u : 0x7fc00000u);
    if (bits_of(x) == 0x7f800000u)
        return x;
    const int is_tiny = bits_of(x) < 0x00800000u;
    const uint32_t bits = bits_of(is_tiny ? x * 16777216.0f : x) + (0x3f800000u - 0x3f3504f3u);
    const float power = (float)((int32_t)(bits >> 23) - (is_tiny ? 151 : 127));
    const float m = float_of((bits & 0x007fffffu) + 0x3f3504f3u), z = (m - 1.0f) / (m + 1.0f), s = z * z;
    return power * 0.693147181f + z * (2.0f + s * (2.0f / 3 + s * (2.0f / 5 + s * (2.0f / 7 + s * (2.0f / 9)))));
}

/* Halving the exponent gives a first guess, and Heron's method the rest. */
static inline float sqrt_of(float x)
{
    if (!(x > 0.0f) || bits_of(x) == 0x7f800000u)
        return x < 0.0f ? float_of(0x7fc00000u) : x;
    const int is_tiny = bits_of(x) < 0x00800000u;
    const float square = is_tiny ? x * 16777216.0f : x;
    float root = float_of((bits_of(square) >> 1) + 0x1fc00000u);
    for (int pass = 0; pass < 3; pass++)
        root = 0.5f * (root + square / root);
    return is_tiny ? root / 4096.0f : root;
}

/* The angle's share of a turn is found in integers, so that a large angle loses nothing. */
static inline float sin_of(float x)
{
    static const uint32_t turns_per_radian[7] = {
        0u, 0x28be60dbu, 0x9391054au, 0x7f09d5f4u, 0x7d4d3770u, 0x36d8a566u, 0x4f10e410u
    };
    const uint32_t exponent = bits_of(x) >> 23 & 0xffu;
    if (exponent == 0xffu)
        return float_of(0x7fc00000u);
    if (exponent >= 127u) {
        const uint32_t *words = turns_per_radian + (exponent - 118u) / 32u, shift = (exponent - 118u) % 32u;
        const uint64_t window = ((uint64_t)words[0] << 32 | words[1]) << shift | (uint64_t)words[2] << shift >> 32;
        const uint32_t turn = (uint32_t)(window * ((bits_of(x) & 0x007fffffu) | 0x00800000u) >> 32);
        const uint32_t in_half = turn & 0x7fffffffu;
        const float angle = (float)(in_half > 0x40000000u ? 0x80000000u - in_half : in_half) * 1.46291808e-9f;
        x = (turn ^ bits_of(x)) >> 31 ? -angle : angle;
    }
    const float s = x * x, tail = 1.0f / 5040 - s * (1.0f / 362880 - s * (1.0f / 39916800));
    return limited(x - x * s * (1.0f / 6 - s * (1.0f / 120 - s * tail)), 1.0f);
}

static inline float floor_float(float x)
{
    if (!(x > -8388608.0f && x < 8388608.0f))
        return x;
    const float whole = (float)(int32_t)x;
    return whole > x ? whole - 1.0f : whole;
}

static inline double floor_double(double x)
{
    if (!(x > -4503599627370496.0 && x < 4503599627370496.0))
        return x;
    const double whole = (double)(int64_t)x;
    return whole > x ? whole - 1.0 : whole;
}

/* x without its fraction. A cast alone is undefined for NaN, which gives 0 here, and out of range. */
static inline int64_t whole_REAL(REAL x)
{
    const REAL limit = (REAL)9223372036854775808.0f;
    if (x > -limit && x < limit)
        return (int64_t)x;
    return x > 0 ? INT64_MAX : x < 0 ? INT64_MIN : 0;
}

static inline REAL larger_REAL(REAL a, REAL b)
{
    return (a > b) | (a != a) ? a : b;
}

static inline REAL smaller_REAL(REAL a, REAL b)
{
    return (a < b) | (a != a) ? a : b;
}

static inline WHOLE larger_WHOLE(WHOLE a, WHOLE b)
{
    return a > b ? a : b;
}

static inline WHOLE smaller_WHOLE(WHOLE a, WHOLE b)
{
    return a < b ? a : b;
}

/* Eight sums side by side are faster than one, and round less. */
static inline REAL sum_REAL(const REAL *x, int count, int stride)
{
    const int in_eights = count - count % 8;
    REAL sums[8];
    for (int j = 0; j < 8; j++)
        sums[j] = -0.0f;
    for (int i = 0; i < in_eights; i += 8)
        for (int j = 0; j < 8; j++)
            sums[j] += x[(i + j) * stride];
    for (int i = in_eights; i < count; i++)
        sums[0] += x[i * stride];
    return ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]));
}

static inline REAL largest_REAL(const REAL *x, int count, int stride)
{
    REAL best = x[0];
    for (int i = 1; i < count; i++)
        best = larger_REAL(best, x[i * stride]);
    return best;
}

/* The first of the largest, or else the first NaN. */
static inline int64_t argmax_REAL(const REAL *x, int count, int stride)
{
    int best = 0;
    for (int i = 1; i < count; i++)
        if (!(x[i * stride] <= x[best * stride]) && x[best * stride] == x[best * stride])
            best = i;
    return best;
}

/* Lists where an image is not 0: each pixel's start in the list, and then the list, closed by the image's size. */
static inline void list_nonzero(int32_t *firsts, const float *x, int pixels, int channels)
{
    int32_t *places = firsts + pixels, count = 0;
    for (int pixel = 0; pixel < pixels; pixel++) {
        firsts[pixel] = count;
        for (int i = pixel * channels; i < (pixel + 1) * channels; i++) {
            places[count] = i;
            count += x[i] != 0.0f;
        }
    }
    places[count] = pixels * channels;
}

/* A negative index counts from the end, and one out of range is held at the nearest end. */
static inline int index_within(int64_t index, int count)
{
    if (index < 0)
        return index < -count ? 0 : (int)index + count;
    return index < count ? (int)index : count - 1;
}

/* A draw from [0, 1) by SplitMix64 (Steele, Lea and Flood 2014), for which every seed is good. */
static inline float draw_uniform(uint64_t *seed)
{
    uint64_t z = *seed += 0x9e3779b97f4a7c15u;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9u;
    z = (z ^ z >> 27) * 0x94d049bb133111ebu;
    return (float)(uint32_t)(z >> 40) / 16777216.0f;
}

/* The Box-Muller transform. */
static inline float draw_normal(uint64_t *seed)
{
    const float radius = sqrt_of(-2.0f * log_of(1.0f - draw_uniform(seed)));
    return radius * sin_of(6.28318531f * draw_uniform(seed));
}
