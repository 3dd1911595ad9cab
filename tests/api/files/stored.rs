//! Files that Tenon 1.0 saved, which every release must open. `tests/stored/1.0/write.py` made them.

use std::collections::BTreeMap;
use std::path::Path;

use tenon::ffi::DType::{self, *};
use tenon::ffi::ValueKind;

use super::{File, Value};
use crate::common::abi::Tensor;
use crate::gguf::by_gguf;

const PLAIN: [DType; 13] = [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, Bf16, F32, F64];
/// With the bytes of 256 elements.
const BLOCKS: [(DType, usize); 10] = [
    (Q4_0, 144),
    (Q4_1, 160),
    (Q5_0, 176),
    (Q5_1, 192),
    (Q8_0, 272),
    (Q2_K, 84),
    (Q3_K, 110),
    (Q4_K, 144),
    (Q5_K, 176),
    (Q6_K, 210),
];

/// Tensors or metadata by name, each described in full.
type Content = BTreeMap<String, String>;

fn samples(dtype: DType) -> [f64; 6] {
    let top = |bits: &str| (1u64 << (bits.parse::<u32>().unwrap() - 1)) as f64;
    match dtype.to_string().split_at(1) {
        ("i", bits) => [-top(bits), -1.0, 0.0, 1.0, 100.0, top(bits) / 2.0],
        ("u", bits) => [top(bits), 255.0, 0.0, 1.0, 100.0, top(bits) / 2.0],
        _ if dtype == Bool => [1.0, 0.0, 0.0, 1.0, 1.0, 0.0],
        _ => [-1.5, 0.15625, 0.0, f64::INFINITY, 100.0, -1.0 / 1024.0],
    }
}

fn sampled(dtype: DType, shape: &[usize]) -> String {
    format!("{dtype} {shape:?} {:?}", &samples(dtype)[..shape.iter().product()])
}

fn plain(dtypes: &[DType]) -> Content {
    dtypes.iter().map(|&dtype| (dtype.to_string(), sampled(dtype, &[2, 3]))).collect()
}

fn shapes() -> [(String, String); 4] {
    let rank_8 = [1, 2, 1, 1, 1, 1, 3, 1];
    [("scalar", &[][..]), ("empty", &[0, 3]), ("rank-8", &rank_8), ("\"é\\重み\n", &[6])]
        .map(|(name, shape)| (name.into(), sampled(F32, shape)))
}

fn text(bytes: &[u8]) -> String {
    format!("'{}'", bytes.escape_ascii())
}

fn texts() -> Content {
    [("".into(), text(b"")), ("text \"é\"\n".into(), text("重み\0\\".as_bytes()))].into()
}

fn of_tensor(x: &Tensor) -> String {
    let is_plain = PLAIN.contains(&x.dtype());
    let values = if is_plain { x.values() } else { x.cast(F32).unwrap().values() };
    format!("{} {:?} {values:?}", x.dtype(), x.shape())
}

fn of_value(value: &Value) -> String {
    let info = value.info();
    if info.dtype != 0 {
        of_tensor(&value.tensor().unwrap())
    } else if info.kind == ValueKind::Text as i32 {
        text(&value.text())
    } else {
        let items: Vec<_> = (0..info.length).map(|at| of_value(&value.item(at).unwrap())).collect();
        format!("({})", items.join(", "))
    }
}

#[track_caller]
fn assert_holds(name: &str, tensors: Content, metadata: Content) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored/1.0");
    let file = File::open(&folder.join(name)).unwrap();
    let tensor = |name: String| (name.clone(), of_tensor(&file.tensor(&name).unwrap()));
    assert_eq!(file.names().into_iter().map(tensor).collect::<Content>(), tensors);
    let value = |key: String| (key.clone(), of_value(&file.value(&key).unwrap()));
    assert_eq!(file.keys().into_iter().map(value).collect::<Content>(), metadata);
}

#[test]
fn npy_files_of_the_first_release_open() {
    let arrays = plain(&PLAIN).into_iter().chain(shapes().into_iter().take(3));
    for (name, array) in arrays.filter(|(name, _)| name != "bf16") {
        assert_holds(&format!("{name}.npy"), [("".into(), array)].into(), Content::new());
    }
}

#[test]
fn a_safetensors_file_of_the_first_release_opens() {
    assert_holds("all.safetensors", plain(&PLAIN).into_iter().chain(shapes()).collect(), texts());
}

#[test]
fn gguf_files_of_the_first_release_open() {
    let mut tensors = plain(&[I8, I16, I32, I64, F16, Bf16, F32, F64]);
    tensors.extend(shapes());
    for (dtype, bytes) in BLOCKS {
        let blocks: Vec<_> = (0..2 * bytes).map(|i| ((37 * i + 5) % 89) as u8).collect();
        let floats = by_gguf("dequantize", dtype, &blocks);
        let values = floats.as_chunks().0.iter().map(|&bits| f64::from(f32::from_le_bytes(bits)));
        let values: Vec<_> = values.collect();
        tensors.insert(dtype.to_string(), format!("{dtype} [2, 256] {values:?}"));
    }
    let mut metadata = texts();
    for dtype in PLAIN.into_iter().filter(|dtype| ![F16, Bf16].contains(dtype)) {
        metadata.insert(dtype.to_string(), sampled(dtype, &[]));
        metadata.insert(format!("{dtype} list"), sampled(dtype, &[6]));
    }
    let others = [
        ("bytes", r"'\xff\xc3'"),
        ("no items", "()"),
        ("no numbers", "i16 [0] []"),
        ("texts", r"('a', '', '\xfe')"),
        ("nested", "(u8 [2] [128.0, 255.0], (('deep')))"),
    ];
    metadata.extend(others.map(|(key, value)| (key.into(), value.into())));
    assert_holds("all.gguf", tensors, metadata);
    let alignment = [("general.alignment".into(), "u32 [] [256.0]".into())];
    assert_holds("aligned.gguf", plain(&[I8, F64]), alignment.into());
}
