// The special functions in float32, by the rules of library.wgsl. Polynomials interpolate at Chebyshev nodes.

fn erf_near_zero(x: f32) -> f32 {
    let z = x * x;
    return x * fma(z, fma(z, fma(z, fma(z, 0.0047190827, -0.026757732), 0.112828314), -0.37612608), 1.1283791);
}

fn erfc_of_size(x: f32) -> f32 {
    // erfc |x|, from 0.5 on. (a + 3) exp(a^2) erfc(a) is nearly a polynomial in t.
    let a = min(abs(x), 10.5);
    let inverse = 1.0 / (a + 3.0);
    let t = (a - 3.0) * inverse;
    let tail = fma(t, fma(t, fma(t, 0.0030497483, -0.0015172726), -0.026895545), 0.11958376);
    return fma(t, fma(t, fma(t, fma(t, tail, -0.31045336), 0.590225), -0.8833951), 1.0740069) * inverse * exp(-a * a);
}

fn erf_f32(x: f32) -> f32 {
    return select(copysign_f32(select(1.0 - erfc_of_size(x), erf_near_zero(x), abs(x) < 0.5), x), x, is_nan_f32(x));
}

fn erfc_f32(x: f32) -> f32 {
    let far = erfc_of_size(x);
    return select(select(select(far, 2.0 - far, x < 0.0), 1.0 - erf_near_zero(x), abs(x) < 0.5), x, is_nan_f32(x));
}
