// The types that WGSL lacks. A narrow one is computed in 32 bits, and `wrap` brings each result back to what the type
// holds. A 64-bit integer is two words, the low one first.

fn wrap_u8(x: u32) -> u32 { return x & 0xffu; }

fn wrap_u16(x: u32) -> u32 { return x & 0xffffu; }

fn wrap_i8(x: i32) -> i32 { return (x << 24u) >> 24u; }

fn wrap_i16(x: i32) -> i32 { return (x << 16u) >> 16u; }

fn wrap_f16(x: f32) -> f32 {
    // To nearest and even, which no built-in promises. Adding a number 2^13 times as large rounds off 13 bits.
    let unit = bitcast<f32>(max(bitcast<u32>(x) & 0x7f800000u, 0x38800000u));
    let rounded = fma(unit, -12288.0, pin_f32(fma(unit, 12288.0, x)));
    let with_sign = bitcast<f32>(bitcast<u32>(rounded) | (bitcast<u32>(x) & 0x80000000u));
    return select(x * 0x1p127f, with_sign, abs(x) < 65520.0);
}

fn unpack_f16(bits: u32) -> f32 { return unpack2x16float(bits).x; }

fn pack_two_f16(x: vec2f) -> u32 {
    // SwiftShader packs an infinity as a NaN, and lets either spill from the low half into the high one.
    let both = (pack2x16float(vec2f(x.x, 0.0)) & 0xffffu) | pack2x16float(vec2f(0.0, x.y));
    return both & ~(select(0u, 0x3ffu, is_inf_f32(x.x)) | select(0u, 0x3ff0000u, is_inf_f32(x.y)));
}

fn pack_f16(x: f32) -> u32 { return pack_two_f16(vec2f(x, 0.0)); }

fn u64_from_u32(x: u32) -> vec2u { return vec2u(x, 0u); }

fn u64_from_i32(x: i32) -> vec2u { return vec2u(u32(x), u32(x >> 31u)); }

fn u64_from_bool(x: bool) -> vec2u { return vec2u(u32(x), 0u); }

fn u32_from_u64(x: vec2u) -> u32 { return x.x; }

fn i32_from_u64(x: vec2u) -> i32 { return i32(x.x); }

fn bool_from_u64(x: vec2u) -> bool { return (x.x | x.y) != 0u; }

fn and_u64(a: vec2u, b: vec2u) -> vec2u { return a & b; }

fn or_u64(a: vec2u, b: vec2u) -> vec2u { return a | b; }

fn xor_u64(a: vec2u, b: vec2u) -> vec2u { return a ^ b; }

fn bit_not_u64(x: vec2u) -> vec2u { return ~x; }

fn add_u64(a: vec2u, b: vec2u) -> vec2u { return a + b + vec2u(0u, u32(a.x + b.x < a.x)); }

fn sub_u64(a: vec2u, b: vec2u) -> vec2u { return a - b - vec2u(0u, u32(a.x < b.x)); }

fn neg_u64(x: vec2u) -> vec2u { return sub_u64(vec2u(), x); }

fn mul_u64(a: vec2u, b: vec2u) -> vec2u {
    let first = (a.x >> 16u) * (b.x & 0xffffu) + (((a.x & 0xffffu) * (b.x & 0xffffu)) >> 16u);
    let second = (a.x & 0xffffu) * (b.x >> 16u) + (first & 0xffffu);
    return vec2u(a.x * b.x, (a.x >> 16u) * (b.x >> 16u) + (first >> 16u) + (second >> 16u) + a.x * b.y + a.y * b.x);
}

fn is_negative(x: vec2u) -> bool { return x.y >= 0x80000000u; }

fn opposite_if(x: vec2u, condition: bool) -> vec2u { return select(x, neg_u64(x), condition); }

fn abs_u64(x: vec2u) -> vec2u { return x; }

fn abs_i64(x: vec2u) -> vec2u { return opposite_if(x, is_negative(x)); }

fn sign_u64(x: vec2u) -> vec2u { return u64_from_bool(bool_from_u64(x)); }

fn sign_i64(x: vec2u) -> vec2u { return opposite_if(sign_u64(x), is_negative(x)); }

fn eq_u64(a: vec2u, b: vec2u) -> bool { return all(a == b); }

fn ne_u64(a: vec2u, b: vec2u) -> bool { return any(a != b); }

fn lt_u64(a: vec2u, b: vec2u) -> bool { return (a.y < b.y) | ((a.y == b.y) & (a.x < b.x)); }

fn lt_i64(a: vec2u, b: vec2u) -> bool { return (i32(a.y) < i32(b.y)) | ((a.y == b.y) & (a.x < b.x)); }

fn gt_u64(a: vec2u, b: vec2u) -> bool { return lt_u64(b, a); }

fn gt_i64(a: vec2u, b: vec2u) -> bool { return lt_i64(b, a); }

fn le_u64(a: vec2u, b: vec2u) -> bool { return !lt_u64(b, a); }

fn le_i64(a: vec2u, b: vec2u) -> bool { return !lt_i64(b, a); }

fn ge_u64(a: vec2u, b: vec2u) -> bool { return !lt_u64(a, b); }

fn ge_i64(a: vec2u, b: vec2u) -> bool { return !lt_i64(a, b); }

fn min_u64(a: vec2u, b: vec2u) -> vec2u { return select(b, a, lt_u64(a, b)); }

fn min_i64(a: vec2u, b: vec2u) -> vec2u { return select(b, a, lt_i64(a, b)); }

fn max_u64(a: vec2u, b: vec2u) -> vec2u { return select(a, b, lt_u64(a, b)); }

fn max_i64(a: vec2u, b: vec2u) -> vec2u { return select(a, b, lt_i64(a, b)); }

fn shl_u64(a: vec2u, b: vec2u) -> vec2u {
    let n = b.x & 31u;
    return select(vec2u(a.x << n, (a.y << n) | ((a.x >> 1u) >> (31u - n))), vec2u(0u, a.x << n), (b.x & 32u) != 0u);
}

fn shr_u64(a: vec2u, b: vec2u) -> vec2u {
    let n = b.x & 31u;
    return select(vec2u((a.x >> n) | ((a.y << 1u) << (31u - n)), a.y >> n), vec2u(a.y >> n, 0u), (b.x & 32u) != 0u);
}

fn shr_i64(a: vec2u, b: vec2u) -> vec2u {
    let ones = vec2u(u32(i32(a.y) >> 31u));
    return shr_u64(a ^ ones, b) ^ ones;
}

fn f32_from_u64(x: vec2u) -> f32 {
    // The top 32 bits, and one that stands for all below them, so that there is a single rounding.
    let places = vec2u(firstLeadingBit(x.y) + 1u, 0u);
    let top = shr_u64(x, places);
    return f32(top.x | u32(ne_u64(shl_u64(top, places), x))) * bitcast<f32>((places.x + 127u) << 23u);
}

fn f32_from_i64(x: vec2u) -> f32 { return copysign_f32(f32_from_u64(abs_i64(x)), bitcast<f32>(x.y)); }

fn whole_part(x: f32) -> vec2u {
    let exponent = (bitcast<u32>(x) >> 23u) & 0xffu;
    let bits = vec2u(0u, (bitcast<u32>(x) << 8u) | 0x80000000u);
    return select(shr_u64(bits, vec2u(190u - exponent, 0u)), vec2u(), exponent < 127u);
}

fn u64_from_f32(x: f32) -> vec2u {
    let bits = bitcast<u32>(x);
    return select(vec2u(select(0u, 0xffffffffu, bits <= 0x7f800000u)), whole_part(x), bits < 0x5f800000u);
}

fn i64_from_f32(x: f32) -> vec2u {
    let end = vec2u(0xffffffffu, 0x7fffffffu) ^ vec2u(u32(bitcast<i32>(x) >> 31u));
    let found = select(end, opposite_if(whole_part(x), sign_bit_f32(x)), magnitude(x) < 0x5f000000u);
    return select(found, vec2u(), is_nan_f32(x));
}

fn roughly(x: vec2u) -> f32 { return fma(f32(x.y), 0x1p32f, f32(x.x)); }

fn divide_further(so_far: vec4u, divisor: vec2u, inverse: f32) -> vec4u {
    let more = whole_part(roughly(so_far.zw) * inverse);
    return vec4u(add_u64(so_far.xy, more), sub_u64(so_far.zw, mul_u64(more, divisor)));
}

fn quotient_and_rest(a: vec2u, b: vec2u) -> vec4u {
    // Each estimate is a little too small, and gains 18 bits. After four, the quotient is at most one short.
    let divisor = select(b, vec2u(1u, 0u), !bool_from_u64(b));
    var found = vec4u(vec2u(), a);
    if (a.y | b.y) == 0u {
        found = vec4u(a.x / divisor.x, 0u, a.x % divisor.x, 0u);
    } else {
        let inverse = (1.0 - 0x1p-19f) / roughly(divisor);
        found = divide_further(divide_further(found, divisor, inverse), divisor, inverse);
        found = divide_further(divide_further(found, divisor, inverse), divisor, inverse);
        let last = vec4u(add_u64(found.xy, vec2u(1u, 0u)), sub_u64(found.zw, divisor));
        found = select(last, found, lt_u64(found.zw, divisor));
    }
    return found;
}

fn div_u64(a: vec2u, b: vec2u) -> vec2u { return quotient_and_rest(a, b).xy; }

fn rem_u64(a: vec2u, b: vec2u) -> vec2u { return quotient_and_rest(a, b).zw; }

fn mod_u64(a: vec2u, b: vec2u) -> vec2u { return rem_u64(a, b); }

fn floor_div_u64(a: vec2u, b: vec2u) -> vec2u { return select(vec2u(), div_u64(a, b), bool_from_u64(b)); }

fn div_i64(a: vec2u, b: vec2u) -> vec2u { return opposite_if(div_u64(abs_i64(a), abs_i64(b)), is_negative(a ^ b)); }

fn rem_i64(a: vec2u, b: vec2u) -> vec2u { return opposite_if(rem_u64(abs_i64(a), abs_i64(b)), is_negative(a)); }

fn mod_i64(a: vec2u, b: vec2u) -> vec2u {
    let r = rem_i64(a, b);
    return select(r, add_u64(r, b), bool_from_u64(r) & is_negative(r ^ b));
}

fn floor_div_i64(a: vec2u, b: vec2u) -> vec2u {
    let found = quotient_and_rest(abs_i64(a), abs_i64(b));
    let down = neg_u64(add_u64(found.xy, sign_u64(found.zw)));
    return select(vec2u(), select(found.xy, down, is_negative(a ^ b)), bool_from_u64(b));
}

fn pow_u64(a: vec2u, b: vec2u) -> vec2u {
    var result = vec2u(1u, 0u);
    var square = a;
    for (var rest = b; bool_from_u64(rest); rest = shr_u64(rest, vec2u(1u, 0u))) {
        result = select(result, mul_u64(result, square), (rest.x & 1u) != 0u);
        square = mul_u64(square, square);
    }
    return result;
}

fn pow_i64(a: vec2u, b: vec2u) -> vec2u {
    let power = pow_u64(a, select(b, vec2u(b.x & 1u, 0u), is_negative(b)));
    return select(power, vec2u(), is_negative(b) & ne_u64(abs_i64(a), vec2u(1u, 0u)));
}
