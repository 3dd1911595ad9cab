//! Cases for matrix products, with sizes on both sides of every tile and block.

use tenon::ffi::DType::{self, *};

use super::{Source, with_rank};
use crate::case::Case;
use crate::common::array::Array;
use crate::common::blocks::set_scales;
use crate::common::number::{Facts, QUANTIZED, power_of_two};
use crate::suite::Suite;

const EDGES: &[usize] = &[1, 2, 7, 8, 9, 15, 16, 17, 31, 33, 48, 63, 64, 65];
const BLOCK_EDGES: &[usize] = &[127, 129, 255, 256, 257, 385, 511, 512, 513];

pub fn draw_matmul(source: &mut Source, dtypes: &[DType], shape: &[usize]) -> Case {
    let mut a = with_rank(1, shape);
    let (k, batch) = (a[a.len() - 1], a[..a.len().saturating_sub(2)].to_vec());
    let b = match source.rng.pick(&[None, Some(0), Some(1), Some(3), Some(9), Some(18)]) {
        None => vec![k],
        Some(n) if a.len() == 1 && source.rng.one_in(2) => vec![2, k, n],
        Some(n) => [source.narrowed(&batch), vec![k, n]].concat(),
    };
    if a.len() > 2 && source.rng.one_in(4) {
        a[0] = 1;
    }
    Case::of(vec![source.array(dtypes[0], &a), source.array(dtypes[1], &b)])
}

pub fn draw_linear(source: &mut Source, dtypes: &[DType], shape: &[usize]) -> Case {
    let (x, n) = (with_rank(1, shape), source.rng.pick(&[0, 1, 3, 9, 18, 32]));
    let shapes: [&[usize]; 3] = [&x, &[n, x[x.len() - 1]], &[n]];
    Case::of(dtypes.iter().zip(shapes).map(|(&dtype, shape)| source.array(dtype, shape)).collect())
}

/// `[m, n, k]` for dense products.
fn sizes(suite: &mut Suite) -> Vec<[usize; 3]> {
    let (rng, mut sizes) = (&mut suite.source.rng, Vec::new());
    for m in (1..=17).chain([24, 31, 32, 33, 49]) {
        sizes.extend((0..4).map(|_| [m, rng.pick(EDGES), rng.pick(EDGES)]));
        sizes.push([m, rng.pick(BLOCK_EDGES), rng.pick(EDGES)]);
        sizes.push([m, rng.pick(EDGES), rng.pick(BLOCK_EDGES)]);
    }
    sizes.extend(BLOCK_EDGES.iter().map(|&m| [m, rng.pick(EDGES), rng.pick(EDGES)]));
    sizes.retain(|_| suite.keeps(8));
    sizes.extend([[3, 5, 0], [1, 1, 5001], [19, 21, 600]]);
    if suite.run.is_full {
        sizes.extend([
            [1, 515, 513],
            [4, 257, 1025],
            [515, 1, 513],
            [14, 35, 4099],
            [2, 3, 40_001],
        ]);
        sizes.extend([[128, 128, 128], [150, 257, 515], [1030, 50, 65], [20, 4200, 20]]);
        sizes.extend([[70, 130, 2100], [9, 11, 9000]]);
    }
    sizes
}

/// `[m, n, k]` with few rows or few columns. Most are whole packs of 16 bytes, and the deep ones are
/// worth cutting among a GPU's blocks.
const SLENDER: [[usize; 3]; 8] = [
    [1, 72, 1024],
    [3, 40, 520],
    [7, 264, 24],
    [1, 8, 20_000],
    [2, 3, 17_001],
    [136, 1, 264],
    [48, 6, 96],
    [1, 600, 64],
];
const SHORT_FLOATS: [[DType; 2]; 5] = [[F32; 2], [F16; 2], [Bf16; 2], [F32, F16], [F32, Bf16]];

/// Each size with one pair of dtypes, in which the larger operand has the narrower.
fn slender(shift: usize) -> impl Iterator<Item = ([usize; 3], [DType; 2])> {
    let pairs = SHORT_FLOATS.into_iter().cycle().skip(shift);
    SLENDER.into_iter().zip(pairs).map(|(sizes, [few, many])| {
        (sizes, if sizes[0] <= sizes[1] { [few, many] } else { [many, few] })
    })
}

pub fn matmul_edges(suite: &mut Suite) {
    let check = |suite: &mut Suite, dtypes: [DType; 2], a: &[usize], b: &[usize]| {
        let case = Case::of(vec![suite.array(dtypes[0], a), suite.array(dtypes[1], b)]);
        suite.check(case);
    };
    let others = [
        [F64; 2],
        [F64; 2],
        [F16; 2],
        [Bf16; 2],
        [F32, Bf16],
        [F16, F32],
        [I32; 2],
        [I64; 2],
        [U8; 2],
    ];
    for [m, n, k] in sizes(suite) {
        check(suite, [F32; 2], &[m, k], &[k, n]);
        let dtypes = suite.source.rng.pick(&others);
        if dtypes[0].is_floating() || m * n * k < 1 << 20 {
            check(suite, dtypes, &[m, k], &[k, n]);
        }
    }
    for ([m, n, k], dtypes) in slender(0) {
        check(suite, dtypes, &[m, k], &[k, n]);
    }
    check(suite, [F32, F16], &[2, 3, 2, 64], &[3, 64, 40]);
    check(suite, [F32; 2], &[3, 50, 48], &[3, 48, 1]);
    let batches: [(&[usize], &[usize]); 5] = [
        (&[300, 3, 4], &[300, 4, 2]),
        (&[3, 1, 13, 40], &[4, 40, 19]),
        (&[5, 7, 33], &[33, 65]),
        (&[17, 33], &[6, 33, 20]),
        (&[7, 65, 70], &[7, 70, 66]),
    ];
    for (a, b) in &batches[..if suite.run.is_full { 5 } else { 3 }] {
        check(suite, [F32; 2], a, b);
    }
    for [batch, m, n, k] in whole_chunks(suite) {
        let dtype = suite.source.rng.pick(&[F16, Bf16]);
        check(suite, [dtype; 2], &[batch, m, k], &[batch, k, n]);
    }
}

/// `[batch, m, n, k]` whose 16-bit rows are whole 16-byte chunks, as a GPU's matrix instructions
/// take them: part of a tile, several tiles, an inner axis long enough to be cut, and one whose sums
/// start again twice.
fn whole_chunks(suite: &Suite) -> Vec<[usize; 4]> {
    let sizes = [
        [2, 19, 24, 40],
        [1, 17, 16, 1096],
        [1, 136, 264, 72],
        [3, 65, 72, 328],
        [3, 17, 16, 4168],
    ];
    sizes[..if suite.run.is_full { 5 } else { 2 }].into()
}

pub fn linear_edges(suite: &mut Suite) {
    let pairs = [[F32, F32], [F32, F16], [F32, Bf16], [F32, Bf16], [F16; 2], [Bf16; 2], [F64; 2]];
    for [m, n, k] in sizes(suite) {
        let [x, w] = suite.source.rng.pick(&pairs);
        let operands = [suite.array(x, &[m, k]), suite.array(w, &[n, k])];
        check_linear(suite, operands);
    }
    for ([m, n, k], [x, w]) in slender(3) {
        let operands = [suite.array(x, &[m, k]), suite.array(w, &[n, k])];
        check_linear(suite, operands);
    }
    for [batch, m, n, k] in whole_chunks(suite) {
        let dtype = suite.source.rng.pick(&[F16, Bf16]);
        let operands = [suite.array(dtype, &[batch, m, k]), suite.array(dtype, &[n, k])];
        check_linear(suite, operands);
    }
    for &blocks in QUANTIZED {
        quantized_sizes(suite, blocks);
        quantized_extremes(suite, blocks);
    }
}

fn check_linear(suite: &mut Suite, [x, w]: [Array; 2]) {
    let bias = suite.array(x.dtype, &w.shape[..1]);
    let (case, has_bias) = (Case::of(vec![x, w, bias]), suite.source.rng.one_in(2));
    suite.check(if has_bias { case } else { case.without(2) });
}

/// Activations that 8 bits a block hold exactly, so that the result must be as good as a dense one.
pub fn exact_activations(source: &mut Source, dtype: DType, shape: &[usize]) -> Array {
    let salt = source.rng.below(32);
    source.array_of(dtype, shape, &|rng, i| {
        let is_largest = i % 32 == (i / 32 * 7 + salt) % 32;
        let level =
            if is_largest { rng.pick(&[127.0, -127.0]) } else { rng.below(255) as f64 - 127.0 };
        level * power_of_two(-7 - ((i / 32 + salt) % 3) as i32)
    })
}

fn quantized_sizes(suite: &mut Suite, blocks: DType) {
    let (rng, mut sizes, block) = (&mut suite.source.rng, Vec::new(), blocks.item_length());
    let counts: &[usize] = if block == 32 { &[1, 2, 3, 4, 5, 9, 18] } else { &[1, 1, 2] };
    for m in (1..=13).chain([rng.pick(&[17, 20, 31, 33, 64, 131])]) {
        sizes.push([m, rng.pick(EDGES), block * rng.pick(counts)]);
    }
    sizes.retain(|_| suite.keeps(7));
    sizes.extend([[1, 131, 96], [2, 5, 0], [19, 17, 64], [1, 5, 9248], [9, 6, 1312]]);
    if suite.run.is_full {
        let large = [[5, 259, 1056], [130, 141, 576], [21, 19, 14_368], [600, 33, 64]];
        sizes.extend([[1, 531, 288], [3, 9, 2080], large[blocks as usize % large.len()]]);
    }
    for [m, n, k] in sizes {
        let (dtype, k) =
            (suite.source.rng.pick(&[F32, F32, F32, F32, F16, Bf16]), k.next_multiple_of(block));
        let operands =
            [exact_activations(&mut suite.source, dtype, &[m, k]), suite.array(blocks, &[n, k])];
        check_linear(suite, operands);
    }
}

fn quantized_extremes(suite: &mut Suite, blocks: DType) {
    let (n, k) = (19, 256);
    // Bytes that no quantizer writes, but a file may hold, such as -128 in Q8_0.
    let (lowest, highest) = if blocks == Q8_0 { (0x80, 0x7f) } else { (0x00, 0xff) };
    let across = k / blocks.item_length();
    let bytes = (0..n * across).flat_map(|block| {
        let byte = |i: usize| match block / across % 4 {
            0 => lowest,
            1 => highest,
            2 => [lowest, highest][i / 2 % 2],
            _ => suite.source.rng.bits() as u8,
        };
        let mut bytes: Vec<_> = (0..blocks.item_size()).map(byte).collect();
        let scale = power_of_two(if across == 1 { -12 } else { -7 });
        set_scales(blocks, &mut bytes, [F16.format().encode(scale); 2]);
        bytes
    });
    let w = Array::of_bytes(blocks, &[n, k], bytes.collect());
    for m in [1, suite.source.rng.pick(&[2, 7, 13])] {
        for size in [1.0, -1.0, 4096.0, 1e30, 1e-30, 1e-42, 0.0] {
            let x = suite.source.array_of(F32, &[m, k], &|_, i| size * [1.0, -1.0][i / k % 2]);
            // The third kind of row sums to almost nothing, which large terms would drown.
            let rows = if size.abs() > 1.0 { 2 } else { n };
            let w = Array::of_bytes(blocks, &[rows, k], w.bytes[..w.bytes.len() / n * rows].into());
            if suite.keeps(3) {
                check_linear(suite, [x, w]);
            }
        }
        let mut x = exact_activations(&mut suite.source, F32, &[m, k]).reals();
        x[suite.source.rng.below(m * k)] = f64::NAN;
        check_linear(suite, [Array::of_reals(F32, &[m, k], &x), w.clone()]);
    }
}
