//! One table of cases, run on every usable backend and every CPU tier against a plain reference.
//!
//! To add an op, add its row to `table.rs`. Arguments pick the checks whose names contain them,
//! and one that picks none is a failure.
//!
//! | Variable | What runs |
//! |---|---|
//! | none | the CPU, in a process for each tier that it has, and the products on AMX's twin; then the other backends |
//! | `TENON_TEST_TIER` | the CPU, which must have this tier, with sizes cut for an emulator |
//! | `TENON_TEST_BACKEND` | this backend alone |
//! | `TENON_TEST_FULL` | with `TENON_TEST_TIER`: the full sizes |
//! | `TENON_TEST_SHORT` | with `TENON_TEST_BACKEND`: the cut sizes |
//! | `TENON_TEST_SHARD` | `2/16`: every 16th check, from the one numbered 2, each with its time |
//! | `TENON_TEST_UNJUDGED` | the ops are called and no value is compared: see `docs/gpu-tests.md` |

#[macro_use]
#[path = "../common/mod.rs"]
mod common;

mod case;
mod families;
mod inputs;
mod known;
mod large;
mod layout;
mod long;
mod properties;
mod reference;
mod row;
mod suite;
mod table;
mod tolerance;
mod trial;
mod ulps;
mod weights;

use std::env;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::{Command, ExitCode};
use std::time::Instant;

use common::abi::{Backend, cpu, list, op_name, text};
use common::auto::{auto, inject_rates};
use common::tiers;
use row::Row;

#[derive(Clone, Copy)]
pub struct Run {
    pub backend: Backend,
    /// False under an emulator, where there are fewer and smaller cases of every kind.
    pub is_full: bool,
}

const AS_CHILD: &str = "--as-child";
/// Only its products are its own, so it runs the checks with these in their names.
const TWIN: (&str, [&str; 4]) = ("amx-twin", ["matmul", "linear", "products", "weights"]);

/// Runs named checks, and goes on after one that panics.
struct Checks {
    filters: Vec<String>,
    /// Says of each check in turn whether it is this process's.
    shard: Box<dyn Iterator<Item = bool>>,
    /// Of every check that was offered, whether it ran here or not.
    names: Vec<String>,
    passed: usize,
    failed: Vec<String>,
}

impl Checks {
    fn check(&mut self, name: &str, check: &dyn Fn()) {
        let is_named = self.filters.is_empty() || self.filters.iter().any(|it| name.contains(it));
        let is_on_twin = env::var("TENON_TEST_TIER").is_ok_and(|tier| tier == TWIN.0);
        let is_named = is_named && (!is_on_twin || TWIN.1.iter().any(|it| name.contains(it)));
        let can_run = trial::is_judged() || name.starts_with("op_");
        if can_run {
            self.names.push(name.into());
        }
        if is_named && can_run && self.shard.next() == Some(true) {
            let start = Instant::now();
            match catch_unwind(AssertUnwindSafe(check)) {
                Ok(()) => self.passed += 1,
                Err(_) => self.failed.push(name.into()),
            }
            if env::var_os("TENON_TEST_SHARD").is_some() {
                println!("ran {name} in {:.2?}", start.elapsed());
            }
        }
    }

    fn on_backend(&mut self, run: Run, rows: &[Row]) {
        let (info, before) = (run.backend.info(), (self.passed, self.failed.len()));
        self.offer_all(run, rows);
        let (passed, failed) = (self.passed - before.0, self.failed.len() - before.1);
        let (name, architecture) = (text(info.name), text(info.architecture));
        println!("{name} ({architecture}): {passed} passed, {failed} failed");
    }

    /// Goes through a backend's checks, and runs none.
    fn learn_names(&mut self, run: Run, rows: &[Row]) {
        let own = std::mem::replace(&mut self.shard, Box::new(std::iter::empty()));
        self.offer_all(run, rows);
        self.shard = own;
    }

    fn offer_all(&mut self, run: Run, rows: &[Row]) {
        self.check("every_op_is_declared", &|| every_op_is_declared(run.backend, rows));
        for row in rows {
            let name = op_name(row.op);
            self.check(&format!("op_{name}"), &|| suite::check_row(run, row));
            self.check(&format!("property_{name}"), &|| properties::check_row(run, row));
            if ulps::applies_to(row) {
                self.check(&format!("ulps_{name}"), &|| ulps::check_row(run, row));
            }
        }
        self.check("property_views", &|| properties::chains_of_views(run));
        self.check("weights_rewritten", &|| weights::rewritten(run, rows));
        self.check("weights_packed", &|| weights::packed(run, rows));
        if run.backend == cpu() {
            self.check("weights_changed_unseen", &|| weights::changed_unseen(run, rows));
        }
        if run.backend == cpu() && run.is_full {
            for (name, check) in large::CHECKS {
                self.check(&format!("large_{name}"), check);
            }
        }
        // `large` has the CPU's.
        if run.backend != cpu() && run.backend != auto() {
            self.check("long_attention", &|| long::attention(run));
        }
        for (name, check) in known::GROUPS.concat() {
            self.check(&format!("known_{name}"), &|| check(run.backend));
        }
    }

    /// The tier is fixed when the library starts, so each needs a process.
    fn on_tier(&mut self, tier: &str) {
        let mut child = Command::new(env::current_exe().unwrap());
        child
            .arg(AS_CHILD)
            .args(&self.filters)
            .envs([("TENON_CPU", tier), ("TENON_TEST_TIER", tier)]);
        let status = child.env("TENON_TEST_FULL", "1").status().unwrap();
        if !status.success() {
            self.failed.push(format!("tier {tier} ({status})"));
        }
    }
}

fn every_op_has_one_row(rows: &[Row]) {
    let mut ours: Vec<_> = rows.iter().map(|row| row.op as i32).collect();
    let mut listed = list(&|ops, capacity, count| call!(tenon_op_list(ops, capacity, count)));
    ours.sort_unstable();
    listed.sort_unstable();
    assert_eq!(ours, listed);
}

/// A backend that has no kernel for an op refuses it, which the other checks would accept.
fn every_op_is_declared(backend: Backend, rows: &[Row]) {
    let listed = backend.capabilities();
    for row in rows {
        let is_listed = listed.iter().any(|it| it.op == row.op as i32);
        assert!(is_listed, "{} has no kernel here, and no formula", op_name(row.op));
    }
}

fn shard(setting: &str) -> Box<dyn Iterator<Item = bool>> {
    let (own, count) = setting.split_once('/').expect("TENON_TEST_SHARD is like 2/16");
    let [own, count]: [usize; 2] = [own, count].map(|number| number.parse().unwrap());
    assert!(own < count, "shards are numbered from 0");
    Box::new((0..).map(move |number| number % count == own))
}

fn main() -> ExitCode {
    let setting = |name| env::var(name).ok().filter(|value| !value.is_empty());
    let filters = env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let shard = shard(&setting("TENON_TEST_SHARD").unwrap_or("0/1".into()));
    let mut checks = Checks { filters, shard, names: Vec::new(), passed: 0, failed: Vec::new() };
    let (rows, is_full) = (table::rows(), setting("TENON_TEST_SHORT").is_none());

    if let Some(tier) = setting("TENON_TEST_TIER") {
        assert_eq!(text(cpu().info().architecture), tier, "the tier that the library chose");
        checks.on_backend(
            Run { backend: cpu(), is_full: setting("TENON_TEST_FULL").is_some() },
            &rows,
        );
    } else {
        let only = setting("TENON_TEST_BACKEND").map(|name| vec![Backend::open(&name).unwrap()]);
        for backend in only.unwrap_or_else(Backend::usable) {
            if backend == cpu() {
                checks.learn_names(Run { backend, is_full: true }, &rows);
                tiers::present().into_iter().for_each(|tier| checks.on_tier(tier));
                if tiers::present().contains(&"avx2") {
                    checks.on_tier(TWIN.0);
                }
            } else {
                if let (true, Ok(gpu)) = (backend == auto(), Backend::open("gpu")) {
                    // At these rates, a case's ops fall on both sides.
                    inject_rates(gpu, 3e-8);
                }
                checks.on_backend(Run { backend, is_full }, &rows);
            }
            if is_full {
                checks.check("known_sizes_past_32_bits", &|| known::sizes_past_32_bits(backend));
            }
        }
    }
    checks.check("every_op_has_one_row", &|| every_op_has_one_row(&rows));
    checks.check("documented_ulps", &|| ulps::are_documented(&rows));
    // A tier's process has only some of the checks, and its parent has the names of them all.
    if !env::args().any(|argument| argument == AS_CHILD) {
        let unused =
            checks.filters.iter().filter(|it| !checks.names.iter().any(|name| name.contains(*it)));
        checks.failed.extend(unused.map(|filter| format!("no check is named {filter}")));
    }

    if checks.failed.is_empty() {
        return ExitCode::SUCCESS;
    }
    println!("FAILED: {}", checks.failed.join(", "));
    ExitCode::FAILURE
}
