//! What the backend asks of the driver, which only the stand-in can count.

use tenon::ffi::DType::*;
use tenon::ffi::ErrorKind::{Index, Unavailable, Unsupported};
use tenon::ffi::{self, Op};

use crate::common::abi::{Backend, list, text};
use crate::machine::on_the_stand_in;
use crate::sampler::Sampler;
use crate::stand_in::{current_device, get};
use crate::support::fails;

/// The ops that are one of a family, such as NEG. The sampler has the others.
fn add_families(sampler: &mut Sampler) {
    for op in list(&|ops, capacity, count| call!(tenon_op_list(ops, capacity, count))) {
        let (name, x) = (text(ffi::tenon_op_name(op)), (F32, &[5, 40][..]));
        if op < Op::Add as i32 {
            sampler.add(&name, &[x], move |x| compute!(tenon_unary(op, x[0].0)));
        } else if op < Op::Sum as i32 {
            sampler.add(&name, &[x, x], move |x| compute!(tenon_binary(op, x[0].0, x[1].0)));
        } else if op < Op::Cast as i32 {
            sampler.add(&name, &[x], move |x| compute!(tenon_reduce(op, x[0].0, &1, 1, 0)));
        }
    }
}

#[test]
fn no_op_goes_through_the_host_or_waits_for_the_device() {
    on_the_stand_in(|gpu| {
        let mut sampler = Sampler::of_every_kernel(gpu);
        add_families(&mut sampler);
        for sample in sampler.samples {
            let traffic = || ["uploads", "downloads", "waits", "compiles", "loads"].map(get);
            let (mut before, launches) = (traffic(), get("launches"));
            // A cast that makes new blocks waits, to say itself if a value doesn't fit.
            before[2] += i64::from(sample.name.starts_with("quantize "));
            sample.run().unwrap();
            assert_eq!(traffic(), before, "{}", sample.name);
            assert!(get("launches") > launches, "{}", sample.name);
        }
        let (x, cache) = (gpu.counting(F32, &[4096]), gpu.full(Q8_0, &[4096], 0.0).unwrap());
        let waits = get("waits");
        call!(tenon_assign(x.0, cache.0)).unwrap();
        assert_eq!(get("waits"), waits);
    });
}

#[test]
fn a_host_that_never_reads_rarely_waits_and_is_still_told() {
    on_the_stand_in(|gpu| {
        let (x, at) = (gpu.counting(F32, &[3]), gpu.tensor(I32, &[2], &[1.0, 0.0]));
        let wrong = gpu.tensor(I32, &[2], &[1.0, 3.0]);
        let (mut chain, waits) = (compute!(tenon_take(x.0, wrong.0, 0)).unwrap(), get("waits"));
        // More than there is room to report on at once.
        for _ in 0..9000 {
            chain = compute!(tenon_take(chain.0, at.0, 0)).unwrap();
        }
        assert_eq!(get("waits") - waits, 1);
        assert_eq!(compute!(tenon_take(x.0, at.0, 0)).unwrap().values(), [1.0, 0.0]);
        fails(chain.read(), Index, "hold 3");
    });
}

#[test]
fn nothing_is_left_on_the_device_or_piles_up_on_the_host() {
    on_the_stand_in(|gpu| {
        let round = || {
            let samples = Sampler::of_every_kernel(gpu).samples;
            samples.into_iter().for_each(|sample| drop(sample.run().unwrap().read().unwrap()));
            call!(tenon_memory_trim(gpu.0)).unwrap();
            ["live_bytes", "live_allocations", "live_host_bytes", "live_events"].map(get)
        };
        let first = round();
        assert_eq!(first[0], gpu.memory().in_use as i64);
        assert_eq!(round(), first);
    });
}

#[test]
fn an_op_past_the_limit_never_reaches_the_driver() {
    on_the_stand_in(|gpu| {
        let huge = gpu.counting(F32, &[1]).broadcast(&[1 << 20, 1 << 12]).unwrap();
        let before = ["launches", "allocations", "compiles"].map(get);
        fails(huge.unary(Op::Neg), Unsupported, "limit is 2147483648");
        assert_eq!(["launches", "allocations", "compiles"].map(get), before);
    });
}

#[test]
fn listing_the_devices_takes_nothing_from_them() {
    on_the_stand_in(|_| {
        let listed = Backend::listed().into_iter().filter(|it| text(it.name).starts_with("hip"));
        let facts = |it: ffi::tenon_backend_info| {
            let [name, device, architecture] = [it.name, it.device, it.architecture].map(text);
            format!("{name}, {device}, {architecture}, {}, {}", it.wave_size, it.memory >> 30)
        };
        assert_eq!(
            listed.map(facts).collect::<Vec<_>>(),
            ["hip, Stand-in GPU 0, gfx90a, 64, 8", "hip:1, Stand-in GPU 1, gfx90a, 64, 8"]
        );
        fails(Backend::open("hip:2"), Unavailable, "the last is hip:1");
        assert_eq!(["allocations", "host_allocations", "compiles"].map(get), [0; 3]);
    });
}

#[test]
fn the_threads_current_device_is_left_as_it_was() {
    on_the_stand_in(|first| {
        let x = Backend::open("hip:1").unwrap().counting(F32, &[3]);
        assert_eq!(x.binary(Op::Mul, &x).unwrap().values(), [0.0, 1.0, 4.0]);
        assert_eq!((current_device(), first.memory().allocations), (0, 0));
    });
}
