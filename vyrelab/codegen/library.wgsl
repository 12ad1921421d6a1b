// The operators whose WGSL built-ins are undefined, or too coarse, where NumPy is not. A shader gets only the
// functions that it calls. WGSL lets a compiler assume that no value is NaN or infinite, so tests look at bits,
// and such constants are mixed with `hidden_zero()`, which the emitter supplies and no compiler can see through.
// Each has one return, as FXC takes a function with two to be divergent.
// Only + - *, fma, abs, a division by an ordinary number and the order of the infinities are trusted. Any other
// built-in's result is dropped outside its domain. Where a float comparison may meet a NaN, either outcome will do.

fn pin_f32(x: f32) -> f32 { return bitcast<f32>(bitcast<u32>(x) + hidden_zero()); }  // two xors would cancel

fn apart_f32(x: f32) -> f32 { return bitcast<f32>(bitcast<u32>(x) + 64u * hidden_zero()); }

fn from_bits(bits: u32) -> f32 { return bitcast<f32>(bits | hidden_zero()); }

fn magnitude(x: f32) -> u32 { return bitcast<u32>(x) & 0x7fffffffu; }

fn is_nan_f32(x: f32) -> bool { return magnitude(x) > 0x7f800000u; }

fn is_inf_f32(x: f32) -> bool { return magnitude(x) == 0x7f800000u; }

fn is_finite_f32(x: f32) -> bool { return magnitude(x) < 0x7f800000u; }

fn is_ordinary(x: f32) -> bool { return bitcast<u32>(x) * 2u - 1u < 0xfeffffffu; }  // finite, and not zero

fn sign_bit_f32(x: f32) -> bool { return bitcast<i32>(x) < 0; }

fn copysign_f32(a: f32, b: f32) -> f32 { return bitcast<f32>(magnitude(a) | (bitcast<u32>(b) & 0x80000000u)); }

fn ordered(a: f32, b: f32) -> bool {
    // The sum is NaN only if a term is, and takes fewer instructions than two tests.
    return bitcast<u32>(abs(a) + abs(b)) <= (0x7f800000u | hidden_zero());
}

fn lt_f32(a: f32, b: f32) -> bool { return (a < b) & ordered(a, b); }

fn le_f32(a: f32, b: f32) -> bool { return (a <= b) & ordered(a, b); }

fn gt_f32(a: f32, b: f32) -> bool { return (a > b) & ordered(a, b); }

fn ge_f32(a: f32, b: f32) -> bool { return (a >= b) & ordered(a, b); }

fn eq_f32(a: f32, b: f32) -> bool { return (a == b) & ordered(a, b); }

fn ne_f32(a: f32, b: f32) -> bool { return !eq_f32(a, b); }

fn min_f32(a: f32, b: f32) -> f32 { return select(from_bits(0x7fc00000u), min(a, b), ordered(a, b)); }

fn max_f32(a: f32, b: f32) -> f32 { return select(from_bits(0x7fc00000u), max(a, b), ordered(a, b)); }

fn neg_f32(x: f32) -> f32 { return bitcast<f32>(bitcast<u32>(x) ^ 0x80000000u); }

fn abs_i32(x: i32) -> i32 { return abs(x) ^ i32(hidden_zero()); }  // it is negative for the least integer

fn abs_u32(x: u32) -> u32 { return x; }  // GLSL's abs would take it as signed

fn neg_u32(x: u32) -> u32 { return 0u - x; }

fn sign_u32(x: u32) -> u32 { return min(x, 1u); }

fn sign_f32(x: f32) -> f32 { return pin_f32(select(select(copysign_f32(1.0, x), 0.0, x == 0.0), x, is_nan_f32(x))); }

fn if_fractional(x: f32, whole: f32) -> f32 { return select(x, copysign_f32(whole, x), magnitude(x) < 0x4b000000u); }

fn floor_f32(x: f32) -> f32 { return if_fractional(x, floor(x)); }

fn ceil_f32(x: f32) -> f32 { return if_fractional(x, ceil(x)); }

fn trunc_f32(x: f32) -> f32 { return if_fractional(x, trunc(x)); }

fn round_f32(x: f32) -> f32 { return if_fractional(x, round(x)); }

fn bool_from_f32(x: f32) -> bool { return magnitude(x) != 0u; }

fn i32_from_f32(x: f32) -> i32 {
    let end = 0x7fffffff ^ (bitcast<i32>(x) >> 31u);
    return select(select(end, i32(x), magnitude(x) < 0x4f000000u), 0, is_nan_f32(x));
}

fn u32_from_f32(x: f32) -> u32 {
    let bits = bitcast<u32>(x);
    return select(select(0u, 0xffffffffu, bits <= 0x7f800000u), u32(x), bits < 0x4f800000u);
}

fn shl_u32(a: u32, b: u32) -> u32 { return a << (b & 31u); }

fn shr_u32(a: u32, b: u32) -> u32 { return a >> (b & 31u); }

fn shl_i32(a: i32, b: i32) -> i32 { return a << (u32(b) & 31u); }

fn shr_i32(a: i32, b: i32) -> i32 { return a >> (u32(b) & 31u); }

fn div_u32(a: u32, b: u32) -> u32 { return a / max(b, 1u); }

fn rem_u32(a: u32, b: u32) -> u32 { return a % max(b, 1u); }

fn mod_u32(a: u32, b: u32) -> u32 { return rem_u32(a, b); }

fn floor_div_u32(a: u32, b: u32) -> u32 { return select(div_u32(a, b), 0u, b == 0u); }

fn div_i32(a: i32, b: i32) -> i32 {
    // Signed division and remainder differ between drivers; unsigned ones do not.
    let q = i32(div_u32(select(u32(a), 0u - u32(a), a < 0), select(u32(b), 0u - u32(b), b < 0)));
    return select(q, -q, (a < 0) != (b < 0));
}

fn rem_i32(a: i32, b: i32) -> i32 { return select(a - b * div_i32(a, b), 0, b == 0); }

fn mod_i32(a: i32, b: i32) -> i32 {
    let r = rem_i32(a, b);
    return select(r, r + b, (r != 0) & ((r ^ b) < 0));
}

fn floor_div_i32(a: i32, b: i32) -> i32 {
    let r = rem_i32(a, b);
    return select(div_i32(a, b) - i32((r != 0) & ((r ^ b) < 0)), 0, b == 0);
}

fn pow_u32(a: u32, b: u32) -> u32 {
    var result = 1u;
    var square = a;
    for (var rest = b; rest != 0u; rest >>= 1u) {
        result *= select(1u, square, (rest & 1u) != 0u);
        square *= square;
    }
    return result;
}

fn pow_i32(a: i32, b: i32) -> i32 {
    let truncated = select(0, select(1, a, (b & 1) != 0), (a == 1) | (a == -1));
    return select(i32(pow_u32(u32(a), u32(max(b, 0)))), truncated, b < 0);
}

fn div_f32(a: f32, b: f32) -> f32 {
    // GPUs multiply by a rough reciprocal. One correction makes exact quotients exact, so that x / x is 1.
    let rough = a / b;
    let better = fma(fma(-rough, b, a), 1.0 / b, rough);
    let inverse = bitcast<f32>(0x7f800000u - bitcast<u32>(b));  // of a zero, an infinity or a NaN
    return select(a * inverse, select(rough, better, is_ordinary(better)), is_ordinary(b));
}

fn times_modulo(a: i32, b: i32, divisor: i32) -> i32 {
    // a * b less the nearest multiple, for about 24 bits each. The first estimate is near enough that 32 bits will do.
    let inverse = 1.0 / f32(divisor);
    let rough = a * b - i32(f32(a) * f32(b) * inverse) * divisor;
    return rough - i32(round(f32(rough) * inverse)) * divisor;
}

fn rem_f32(a: f32, b: f32) -> f32 {
    // Exactly, as a's significand times a power of two, modulo b's. Lavapipe takes minutes to compile a dozen loops.
    let divisor = i32((magnitude(b) & 0x7fffffu) | 0x800000u);
    let shift = max(magnitude(a) >> 23u, magnitude(b) >> 23u) - (magnitude(b) >> 23u);
    var power = times_modulo(1 << (shift >> 4u), 1 << ((shift + 8u) >> 4u), divisor);
    power = times_modulo(power, power << ((shift >> 2u) & 1u), divisor);
    power = times_modulo(power, power << ((shift >> 1u) & 1u), divisor);
    power = times_modulo(power, power << (shift & 1u), divisor);
    let near = times_modulo(power, i32((magnitude(a) & 0x7fffffu) | 0x800000u), divisor);
    let rest = select(near, near + divisor, near < 0);
    let left = copysign_f32(f32(rest) * 0x1p-23f * bitcast<f32>(magnitude(b) & 0x7f800000u), a);
    let undefined = !is_finite_f32(a) | is_nan_f32(b) | (magnitude(b) < 0x800000u);
    return select(select(left, a, magnitude(a) < magnitude(b)), from_bits(0x7fc00000u), undefined);
}

fn mod_f32(a: f32, b: f32) -> f32 {
    let r = rem_f32(a, b);
    return select(select(r, r + b, sign_bit_f32(r) != sign_bit_f32(b)), copysign_f32(0.0, b), magnitude(r) == 0u);
}

fn floor_div_f32(a: f32, b: f32) -> f32 {
    let r = select(rem_f32(a, b), 0.0, magnitude(b) == 0u);
    let down = (magnitude(r) != 0u) & (sign_bit_f32(r) != sign_bit_f32(b));
    return copysign_f32(round_f32(div_f32(a - r, b)) - f32(down), bitcast<f32>(bitcast<u32>(a) ^ bitcast<u32>(b)));
}

fn sqrt_f32(x: f32) -> f32 {
    let bits = bitcast<u32>(x);
    return select(select(from_bits(0x7fc00000u), x, bits <= 0x80000000u), sqrt(x), bits < 0x7f800000u);
}

fn unless_overflowing(x: f32, limit: f32, power: f32) -> f32 {
    // The signed test catches large numbers and positive NaNs, and the unsigned one negative NaNs.
    return select(x * 0x1p127f, power, (bitcast<i32>(x) < bitcast<i32>(limit)) & (bitcast<u32>(x) <= 0xff800000u));
}

fn exp_f32(x: f32) -> f32 { return unless_overflowing(x, 88.72284, exp(max(x, -105.0))); }

fn exp2_f32(x: f32) -> f32 { return unless_overflowing(x, 128.0, exp2(max(x, -151.0))); }

fn log_near_one(d: f32, scale: f32) -> f32 {
    // scale * log(1 + d), where log(1 + d) = 2 atanh(d / (2 + d)). The built-in bounds only its absolute error here.
    let s = d / (2.0 + d);
    let z = s * s;
    return s * fma(z, fma(z, fma(z, scale * (2.0 / 7.0), scale * 0.4), scale * (2.0 / 3.0)), scale * 2.0);
}

fn in_log_domain(x: f32, logarithm: f32) -> f32 {
    // Zero is found as a float, so that a subnormal counts as one only on a device that flushes it.
    let bits = bitcast<u32>(x);
    let beyond = bitcast<f32>(min(bits, 0x7fffffffu));  // infinity stays, and any negative number becomes a NaN
    let within = select(from_bits(0xff800000u), logarithm, x > 0.0);
    return select(beyond, within, (bits < 0x7f800000u) | (bits == 0x80000000u));
}

fn log_f32(x: f32) -> f32 { return in_log_domain(x, select(log(x), log_near_one(x - 1.0, 1.0), abs(x - 1.0) < 0.25)); }

fn log1p_f32(x: f32) -> f32 { return in_log_domain(1.0 + x, select(log(1.0 + x), log_near_one(x, 1.0), abs(x) < 0.25)); }

fn raw_log2(x: f32) -> f32 {
    let bits = bitcast<u32>(x);  // NVIDIA's built-in is not exact for every power of two
    let far = select(log2(x), f32(i32(bits >> 23u) - 127), (bits & 0x7fffffu) == 0u);
    return select(far, log_near_one(x - 1.0, 1.442695041), abs(x - 1.0) < 0.25);
}

fn log2_f32(x: f32) -> f32 { return in_log_domain(x, raw_log2(x)); }

fn log10_f32(x: f32) -> f32 { return log2_f32(x) * 0.3010299957; }

fn expm1_f32(x: f32) -> f32 {
    let series = x * fma(x, fma(x, fma(x, fma(x, 1.0 / 120.0, 1.0 / 24.0), 1.0 / 6.0), 0.5), 1.0);
    return select(exp_f32(x) - 1.0, series, abs(x) < 0.125);
}

fn pow_f32(a: f32, b: f32) -> f32 {
    // Near 1 the built-in's error is absolute, and only a large exponent magnifies that. A whole one may be exact.
    let exponent = b * select(raw_log2(abs(a)), log2(abs(a)), (abs(b) <= 4.0) & (floor(b) != b));
    let extreme = select(from_bits(0u), from_bits(0x7f800000u), (abs(a) > 1.0) == (b > 0.0));
    var size = select(extreme, exp2(exponent), (abs(a) > 0.0) & is_finite_f32(a) & (abs(exponent) < 128.0));
    let whole = floor_f32(b) == b;
    let odd = whole & (floor_f32(b * 0.5) != b * 0.5);
    if whole & (b > 0.0) & (b < 32.0) {  // by squaring, so that 3 ** 2 is exactly 9
        let a2 = a * a;
        let a8 = (a2 * a2) * (a2 * a2);
        let factors = select(vec4f(1.0), vec4f(abs(a), a2, a2 * a2, a8), (vec4u(u32(b)) & vec4u(1, 2, 4, 8)) != vec4u());
        size = factors.x * factors.y * factors.z * factors.w * select(1.0, a8 * a8, b >= 16.0);
    }
    let undefined = is_nan_f32(a) | is_nan_f32(b) | ((a < 0.0) & !whole & is_finite_f32(a));
    let unmoved = ((magnitude(a) == 0x3f800000u) & is_inf_f32(b)) | (bitcast<u32>(a) == 0x3f800000u);
    let is_one = (magnitude(b) == 0u) | unmoved;
    return select(select(select(size, copysign_f32(size, a), odd), from_bits(0x7fc00000u), undefined), 1.0, is_one);
}

fn cbrt_f32(x: f32) -> f32 {
    let rough = exp2(log2(abs(x)) / 3.0);
    let better = rough + (abs(x) / (rough * rough) - rough) / 3.0;
    return select(x, copysign_f32(better, x), magnitude(x) - 0x800000u < 0x7f000000u);
}

fn hypot_f32(a: f32, b: f32) -> f32 {
    let high = bitcast<f32>(max(magnitude(a), magnitude(b)));
    let scale = select(select(1.0, 0x1p70f, high < 0x1p-50f), 0x1p-70f, high > 0x1p50f);
    let scaled = vec2f(pin_f32(a * scale), pin_f32(b * scale));
    let size = sqrt_f32(dot(scaled, scaled)) * bitcast<f32>(0x7f000000u - bitcast<u32>(scale));  // 1 / scale
    return select(size, from_bits(0x7f800000u), is_inf_f32(a) | is_inf_f32(b));
}

fn fraction_of_turn(x: f32) -> f32 {
    // Payne and Hanek: the fraction of a turn depends on just 48 bits of 1 / (2 pi), chosen by the exponent.
    let first = min((magnitude(x) >> 23u) - 140u, 127u);
    let words = vec3u(
        vec4u(0x000a2f98u, 0x36e4e441u, 0x529fc275u, 0x7d1f534du)[first >> 5u],
        vec4u(0x36e4e441u, 0x529fc275u, 0x7d1f534du, 0xdc0db629u)[first >> 5u],
        vec4u(0x529fc275u, 0x7d1f534du, 0xdc0db629u, 0x5993c439u)[first >> 5u],
    );
    let bits = (words.xy << vec2u(first & 31u)) | ((words.yz >> vec2u(1u)) >> vec2u(31u - (first & 31u)));
    let m = bitcast<u32>(x);
    let turn = (m & 255u) * bits.x + ((m >> 8u) & 255u) * ((bits.x << 8u) | (bits.y >> 24u))
        + (((m >> 16u) & 127u) | 128u) * ((bits.x << 16u) | (bits.y >> 16u));
    return select(from_bits(0x7fc00000u), f32(i32(turn)) * copysign_f32(1.4629181e-9, x), is_finite_f32(x));
}

fn shifted_sine(angle: f32, shift: f32) -> f32 {
    // sin(angle + shift * pi). WGSL promises its own sine only 11 bits, and only within one turn.
    var modest = angle;
    if !(abs(angle) < 8192.0) { modest = fraction_of_turn(angle); }
    let x = abs(modest);  // the sign goes back on by its bit, as arithmetic would lose that of a zero
    let half_turns = round(fma(x, 0.3183098862, shift));
    let k = half_turns - shift;
    let r = fma(k, -1.509958e-07, fma(k, -0.0009675025939941406, fma(k, -3.140625, x)));  // pi in three parts
    let z = r * r;
    let sine = fma(r * z, fma(z, fma(z, fma(z, 2.6098135e-06, -0.00019811575), 0.008333095), -0.16666661), r);
    let parity = bitcast<u32>(half_turns + 0x1.8p23f) << 31u;
    return bitcast<f32>(bitcast<u32>(sine) ^ ((parity + select(0u, bitcast<u32>(modest), shift == 0.0)) & 0x80000000u));
}

fn sin_f32(x: f32) -> f32 { return shifted_sine(x, 0.0); }

fn cos_f32(x: f32) -> f32 { return shifted_sine(x, 0.5); }

fn tan_f32(x: f32) -> f32 { return sin_f32(x) / cos_f32(x); }

fn atan2_f32(y: f32, x: f32) -> f32 {
    let low = min(magnitude(x), magnitude(y));
    let high = max(magnitude(x), magnitude(y));
    let scale = select(1.0, 0.125, high > 0x7e000000u);  // a reciprocal that small would be flushed to zero
    let ratio = pin_f32(bitcast<f32>(low) * scale) / pin_f32(bitcast<f32>(high) * scale);
    let t = select(select(ratio, 0.0, high == 0x7f800000u), f32(high != 0u), (low == high) | (high < 0x800000u));
    let z = t * t;
    let tail = fma(z, fma(z, fma(z, 0.002965516, -0.01655108), 0.043516733), -0.075787194);
    var angle = fma(t * z, fma(z, fma(z, fma(z, fma(z, tail, 0.10678805), -0.14214413), 0.19994201), -0.33333173), t);
    angle = select(angle, 1.570796327 - angle, magnitude(y) > magnitude(x));
    angle = select(angle, 3.141592654 - angle, sign_bit_f32(x));
    return select(from_bits(0x7fc00000u), copysign_f32(angle, y), ordered(x, y));
}

fn atan_f32(x: f32) -> f32 { return atan2_f32(x, 1.0); }

fn asin_f32(x: f32) -> f32 { return atan2_f32(x, sqrt_f32((1.0 - x) * (1.0 + x))); }

fn acos_f32(x: f32) -> f32 { return atan2_f32(sqrt_f32((1.0 - x) * (1.0 + x)), x); }

fn cosh_f32(x: f32) -> f32 {
    let half = exp_f32(abs(x) - 0.6931471806);
    return half + 0.25 / min(half, 1e30);
}

fn sinh_f32(x: f32) -> f32 {
    let half = exp_f32(abs(x) - 0.6931471806);
    let z = x * x;
    let series = x * fma(z, fma(z, fma(z, 1.0 / 5040.0, 1.0 / 120.0), 1.0 / 6.0), 1.0);
    return select(copysign_f32(half - 0.25 / min(half, 1e30), x), series, abs(x) < 0.5);
}

fn tanh_f32(x: f32) -> f32 {
    let z = x * x;
    let series = fma(x * z, fma(z, 2.0 / 15.0, -1.0 / 3.0), x);
    let large = 1.0 - 2.0 / (exp2(min(abs(x), 10.0) * 2.885390082) + 1.0);
    // From 0.01 to infinity: a NaN takes the series, which keeps it.
    return copysign_f32(select(series, large, bitcast<u32>(z) - 0x3c23d70au <= 0x7f800000u - 0x3c23d70au), x);
}

fn asinh_f32(x: f32) -> f32 {
    let a = abs(x);
    let size = select(log1p_f32(a + a * a / (1.0 + sqrt(a * a + 1.0))), log(a) + 0.6931471806, a > 1e9);
    return select(x, copysign_f32(size, x), is_finite_f32(x));
}

fn acosh_f32(x: f32) -> f32 {
    let d = x - 1.0;
    let value = select(log1p_f32(d + sqrt(d * (x + 1.0))), log(x) + 0.6931471806, x > 1e9);
    return select(from_bits(0x7fc00000u), select(x, value, is_finite_f32(x)), ge_f32(x, 1.0));
}

fn atanh_f32(x: f32) -> f32 { return copysign_f32(0.5 * (log1p_f32(x) - log1p_f32(-x)), x); }
