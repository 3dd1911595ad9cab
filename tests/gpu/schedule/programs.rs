//! Random programs with views and in-place writes, run on "auto" and on the CPU side by side.

use std::thread;

use tenon::ffi::DType::*;
use tenon::ffi::{Op, Strategy, TENON_NEW};

use crate::common::abi::{Backend, Result, Tensor, cpu};
use crate::common::auto::*;
use crate::common::graph::Graph;
use crate::common::rng::Rng;
use crate::machine::on_any_gpu;
use crate::support::weak_float;

const SIDE: usize = 12;
const SLOTS: usize = 10;
const STEPS: usize = 150;
/// Ten of the program's smallest tensors, or two of its largest.
pub const TINY_GPU: u64 = 8 << 10;

/// A random square view of a storage twice as long and wide.
fn part(whole: &Tensor, rng: &mut Rng) -> Result<Tensor> {
    let mut cut = |x: &Tensor, axis| {
        let (start, side) = (rng.below(SIDE) as i64, SIDE as i64);
        match rng.below(3) {
            0 => x.slice(axis, start, start + side, 1),
            1 => x.slice(axis, start % 2, 2 * side, 2),
            _ => x.slice(axis, start + side, start, -1),
        }
    };
    let rows = cut(whole, 0)?;
    cut(&rows, 1)
}

/// One step, which makes the same calls for the same `seed`. Every slot is a square of small whole
/// numbers, so every backend's result is exact.
fn step(backend: Backend, slots: &[Tensor], seed: u64) -> Result<Option<Tensor>> {
    let rng = &mut Rng(seed);
    let [a, b, c] = [(); 3].map(|()| &slots[rng.below(slots.len())]);
    let into = if rng.one_in(2) { c.0 } else { TENON_NEW };
    let small = |x: Tensor| compute!(tenon_binary(Op::Mod as i32, x.0, weak_float(17.0).0), into);
    let values: Vec<_> = (0..4 * SIDE * SIDE).map(|_| rng.below(9) as f64).collect();
    let bytes: Vec<_> = values.iter().flat_map(|&value| (value as f32).to_ne_bytes()).collect();
    Ok(Some(match rng.below(11) {
        0 => part(&backend.upload(F32, &[2 * SIDE, 2 * SIDE], &bytes)?, rng)?,
        1 => a.transpose(&[1, 0])?,
        2 => a.slice(rng.below(2), i64::MAX, i64::MIN, -1)?,
        3 => compute!(tenon_binary(Op::Maximum as i32, a.0, b.0), into)?,
        4 => small(a.matmul(b)?)?,
        5 => small(a.binary(Op::Add, &b.reduce(Op::Sum, &[0])?)?)?,
        6 => compute!(tenon_unary(Op::Neg as i32, a.0), a.0)?,
        7 => {
            let wide = compute!(tenon_concat([a.0, b.0].as_ptr(), 2, 1))?;
            part(&compute!(tenon_concat([wide.0, wide.0].as_ptr(), 2, 0))?, rng)?
        }
        8 => return a.slice(0, 2, 3, 1)?.write(&bytes[..4 * SIDE]).map(|()| None),
        9 => return a.write(&bytes[..4 * SIDE * SIDE]).map(|()| None),
        _ => {
            return call!(tenon_assign(b.slice(1, 0, 1, 1)?.0, a.slice(1, 4, 7, 1)?.0))
                .map(|()| None);
        }
    }))
}

/// `disturb` runs before each step. After a step that fails, `calm` must make it work again.
pub fn run_program(seed: u64, disturb: &dyn Fn(&mut Rng), calm: &dyn Fn()) {
    let rng = &mut Rng(seed);
    let fresh = |backend: Backend| {
        (0..SLOTS).map(|_| backend.full(F32, &[SIDE, SIDE], 1.0).unwrap()).collect()
    };
    let (mut ours, mut reference): (Vec<_>, Vec<_>) = (fresh(auto()), fresh(cpu()));
    for number in 0..STEPS {
        let (seed, slot) = (rng.below(1 << 40) as u64, rng.below(SLOTS));
        disturb(rng);
        let made = step(auto(), &ours, seed).or_else(|_| {
            calm();
            step(auto(), &ours, seed)
        });
        if let (Some(made), Some(wanted)) = (made.unwrap(), step(cpu(), &reference, seed).unwrap())
        {
            (ours[slot], reference[slot]) = (made, wanted);
        }
        calm();
        // Reading changes where values are, so most steps don't.
        if rng.one_in(12) || number == STEPS - 1 {
            for (ours, reference) in ours.iter().zip(&reference) {
                assert_eq!(ours.values(), reference.values(), "at step {number}");
            }
        }
    }
}

pub fn place_at_random(rng: &mut Rng) {
    set_strategy(rng.pick(&[
        Strategy::Automatic,
        Strategy::PreferCpu,
        Strategy::PreferGpu,
        Strategy::PreferGpu,
    ]));
}

pub fn assert_both_sides_worked(gpu: Backend) {
    assert!(totals(gpu).ops > 100 && totals(cpu()).ops > 100 && totals(gpu).evictions > 10);
    assert_eq!(gpu.memory().in_use, 0);
}

#[test]
fn under_random_placement_and_a_tiny_gpu() {
    on_any_gpu(|gpu| {
        for seed in 0..24 {
            inject_rates(gpu, 1e-8 * 3f64.powi(seed as i32 % 6));
            call!(tenon_auto_set_device_limit([0, TINY_GPU, TINY_GPU / 4][seed as usize % 3]))
                .unwrap();
            set_strategy(Strategy::Automatic);
            run_program(seed, if seed % 4 == 0 { &|_| {} } else { &place_at_random }, &|| {});
        }
        assert_both_sides_worked(gpu);
    });
}

#[test]
fn on_threads_that_evict_each_other() {
    on_any_gpu(|gpu| {
        inject_rates(gpu, 1e-7);
        let disturb = |rng: &mut Rng| {
            place_at_random(rng);
            call!(tenon_auto_set_device_limit(rng.pick(&[TINY_GPU / 4, TINY_GPU, 2 * TINY_GPU])))
                .unwrap();
        };
        thread::scope(|scope| {
            for seed in 200..206 {
                scope.spawn(move || run_program(seed, &disturb, &|| {}));
            }
        });
        assert_both_sides_worked(gpu);
    });
}

#[test]
fn threads_write_their_own_parts_of_one_tensor_on_both_sides() {
    on_any_gpu(|gpu| {
        inject_rates(gpu, 1e-7);
        let whole = auto().full(F32, &[4, 64], 0.0).unwrap();
        thread::scope(|scope| {
            for number in 0..4 {
                let (own, mut rng) =
                    (whole.slice(0, number, number + 1, 1).unwrap(), Rng(number as u64));
                scope.spawn(move || {
                    for count in 1..=300 {
                        place_at_random(&mut rng);
                        compute!(tenon_binary(Op::Add as i32, own.0, weak_float(1.0).0), own.0)
                            .unwrap();
                        call!(tenon_auto_set_device_limit(rng.pick(&[0, 0, 0, 1]))).unwrap();
                        assert!(count % 7 != 0 || own.values() == [f64::from(count); 64]);
                    }
                });
            }
        });
        assert_eq!(whole.values(), [300.0; 256]);
        assert!(totals(gpu).ops > 0 && totals(cpu()).ops > 0);
    });
}

#[test]
fn as_graphs_that_are_split_at_random() {
    on_any_gpu(|gpu| {
        for seed in 300..308 {
            inject_rates(gpu, 1e-8 * 3f64.powi(seed as i32 % 6));
            let fresh = |backend: Backend| [(); 4].map(|()| backend.counting(F32, &[SIDE, SIDE]));
            let (ours, reference, rng) = (fresh(auto()), fresh(cpu()), &mut Rng(seed));
            let program = |backend, state: &[Tensor; 4]| {
                let mut slots: Vec<_> =
                    state.iter().map(|x| make!(tenon_view(x.0)).unwrap()).collect();
                for number in 0..12 {
                    slots.extend(step(backend, &slots, 100 * seed + number).unwrap());
                }
                slots
            };
            let graph = Graph::record(&[&ours[0]], || program(auto(), &ours));
            let new = vec![None; program(cpu(), &reference).len()];
            for round in 0..8 {
                place_at_random(rng);
                call!(tenon_auto_set_device_limit(rng.pick(&[0, TINY_GPU, TINY_GPU / 4]))).unwrap();
                let (made, wanted) =
                    (graph.run_into(&[&ours[0]], &new).unwrap(), program(cpu(), &reference));
                // Reading changes where values are, so some rounds don't.
                for (made, wanted) in made.iter().zip(&wanted).filter(|_| round % 2 == 1) {
                    assert_eq!(made.values(), wanted.values(), "seed {seed}, round {round}");
                }
            }
        }
        assert_both_sides_worked(gpu);
    });
}
