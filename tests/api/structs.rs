//! Structs from programs built against an older or a newer header.

use std::mem::offset_of;
use std::ptr::null;

use tenon::ffi::DType::F32;
use tenon::ffi::ErrorKind::Argument;
use tenon::ffi::*;

use crate::common::abi::{Result, cpu};
use crate::support::{fails, floats};

/// Attention whose first row is 0 if it is causal, and 1 if not. `words` are its options.
fn first_row(words: &[u64]) -> Result<f64> {
    let (zeros, v) = (cpu().full(F32, &[2, 1], 0.0)?, cpu().tensor(F32, &[2, 1], &[0.0, 2.0]));
    Ok(compute!(tenon_attention(zeros.0, zeros.0, v.0, words.as_ptr().cast()))?.values()[0])
}

#[test]
fn fields_past_an_older_size_are_not_read() {
    assert_eq!(first_row(&[32, 0, 0, 1, !0]).unwrap(), 0.0);
    assert_eq!(first_row(&[24, 0, 0, 1]).unwrap(), 1.0);
    assert_eq!(first_row(&[8, !0, !0, !0]).unwrap(), 1.0);
}

#[test]
fn newer_fields_are_fine_while_they_are_zero() {
    assert_eq!(first_row(&[48, 0, 0, 1, 0, 0]).unwrap(), 0.0);
    fails(first_row(&[48, 0, 0, 1, 0, 1 << 63]), Argument, "fields past the 40 bytes");
}

#[test]
fn a_size_that_was_not_set_is_refused() {
    for size in [0, 4, 27, 1 << 40, u64::MAX] {
        fails(first_row(&[size, 0, 0, 0]), Argument, "options->struct_size");
        let mut words = [size, 7, 7];
        fails(
            call!(tenon_memory_stats(cpu().0, words.as_mut_ptr().cast())),
            Argument,
            "out->struct_size",
        );
        assert_eq!(words, [size, 7, 7]);
    }
}

#[test]
fn null_options_and_zeros_mean_the_defaults() {
    let x = floats(&[3, 4]);
    let rope = |options| compute!(tenon_rope(x.0, options)).unwrap().values();
    let spelled_out =
        tenon_rope_options { base: 1e4, scale: 1.0, dim: 4, ..sized!(tenon_rope_options) };
    assert_eq!(rope(null()), rope(&sized!(tenon_rope_options)));
    assert_eq!(rope(null()), rope(&spelled_out));

    let attend = |options| compute!(tenon_attention(x.0, x.0, x.0, options)).unwrap().values();
    let spelled_out = tenon_attention_options { scale: 0.5, ..sized!(tenon_attention_options) };
    assert_eq!(attend(null()), attend(&spelled_out));
}

#[test]
fn an_answer_fills_just_the_size_given() {
    let describe = |size: u64| {
        let mut words = [u64::MAX; 12];
        words[0] = size;
        call!(tenon_backend_describe(cpu().0, words.as_mut_ptr().cast())).unwrap();
        words
    };
    let (older, newer) = (describe(16), describe(88));
    assert_eq!(older[..3], [16, cpu().info().name.addr() as u64, u64::MAX]);
    assert_eq!((newer[0], newer[1]), (88, older[1]));
    assert_eq!(newer[9..], [0, 0, u64::MAX]);
}

/// Programs that are already built depend on these.
#[test]
fn the_fields_of_abi_1_stay_where_they_are() {
    macro_rules! assert_words {
        ($name:ident: $($field:ident)*) => {
            for (word, offset) in [$(offset_of!($name, $field)),*].into_iter().enumerate() {
                assert_eq!(offset, 8 * word, stringify!($name));
            }
        };
    }
    assert_words!(tenon_backend_info: struct_size name device architecture features reason kind);
    assert_words!(tenon_capability: struct_size dtypes max_elements feature op);
    assert_words!(tenon_memory_info: struct_size in_use cached peak limit allocations cache_hits);
    assert_words!(tenon_borrow_options: struct_size release context strides offset flags);
    assert_words!(tenon_attention_options: struct_size scale mask causal filled);
    assert_words!(
        tenon_rope_options: struct_size offset base scale dim interleaved positions frequencies
    );
    assert_eq!(offset_of!(tenon_backend_info, usable), 52);
    assert_eq!(offset_of!(tenon_backend_info, memory), 56);
    assert_eq!(offset_of!(tenon_backend_info, wave_size), 64);
}
