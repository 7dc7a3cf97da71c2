/* For clangd: the functions that nvcc lets host code call, and clang only device code. */

#define CUKILN_ON_HOST(result, first, second) \
    __host__ result min(first, second);       \
    __host__ result max(first, second);
#define CUKILN_EITHER_SIGN(type)                                \
    CUKILN_ON_HOST(type, type, type)                            \
    CUKILN_ON_HOST(unsigned type, unsigned type, unsigned type) \
    CUKILN_ON_HOST(unsigned type, type, unsigned type)          \
    CUKILN_ON_HOST(unsigned type, unsigned type, type)
CUKILN_EITHER_SIGN(int)
CUKILN_EITHER_SIGN(long)
CUKILN_EITHER_SIGN(long long)
CUKILN_ON_HOST(float, float, float)
CUKILN_ON_HOST(double, double, double)
CUKILN_ON_HOST(double, float, double)
CUKILN_ON_HOST(double, double, float)

/* As templates, since a new C library declares some of them too. */
#define CUKILN_OF_ONE(name)                                  \
    template <class = void> __host__ double name(double); \
    template <class = void> __host__ float name##f(float);
CUKILN_OF_ONE(rsqrt)
CUKILN_OF_ONE(rcbrt)
CUKILN_OF_ONE(sinpi)
CUKILN_OF_ONE(cospi)
CUKILN_OF_ONE(erfinv)
CUKILN_OF_ONE(erfcinv)
CUKILN_OF_ONE(erfcx)
CUKILN_OF_ONE(normcdf)
CUKILN_OF_ONE(normcdfinv)

#undef CUKILN_ON_HOST
#undef CUKILN_EITHER_SIGN
#undef CUKILN_OF_ONE
