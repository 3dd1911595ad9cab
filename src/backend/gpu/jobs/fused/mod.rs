//! A fused program, as one launch of a kernel that is written for it. The kernels' half is `fused.cu`.

mod geometry;
mod passes;
mod text;

use std::sync::Mutex;

use smallvec::SmallVec;

use self::geometry::{Geometry, Spacing};
use self::passes::Passes;
use self::text::Text;
use super::teams::THREADS;
use crate::backend::gpu::driver::Handle;
use crate::backend::gpu::queue::Queue;
use crate::backend::gpu::{Gpu, lock};
use crate::backend::program::{Fused, MAX_REUSED_ROW, Operand, Program, Source};
use crate::error::{ErrorKind, Result};
use crate::tensor::Tensor;

/// What every driver lets a kernel have.
const MOST_ARGUMENT_BYTES: usize = 4096;

struct Generated {
    gpu: &'static Gpu,
    /// The inputs, and then the results.
    tensors: Vec<(Operand, Spacing)>,
    geometry: Geometry,
    reductions: usize,
    text: Text,
    /// The kernel's `Args`, with no addresses.
    arguments: Vec<u64>,
    /// By a bit for each tensor that could be packed, and whose address is not aligned for that.
    variants: Mutex<Vec<(u128, Handle)>>,
}

/// `None` if the program is better run as its jobs, or its kernel doesn't compile.
pub fn fuse(queue: &Queue, program: &Program) -> Result<Option<Box<dyn Fused>>> {
    let Some(fused) = Generated::new(queue.gpu, program) else { return Ok(None) };
    // Most runs have the offsets of the recording.
    let offset = |(x, _): &(Operand, _)| x.layout.offset as usize * x.dtype.item_bytes();
    match fused.function(queue, fused.tensors.iter().map(offset)) {
        Ok(_) => Ok(Some(Box::new(fused))),
        Err(error) if error.kind() == ErrorKind::Device => Ok(None),
        Err(error) => Err(error),
    }
}

impl Generated {
    fn new(gpu: &'static Gpu, program: &Program) -> Option<Self> {
        let count = |is_it: fn(&Source) -> bool| {
            program.nodes.iter().filter(|node| is_it(&node.source)).count()
        };
        let reductions = count(|source| matches!(source, Source::Reduce { .. }));
        let steps = reductions + count(|it| matches!(it, Source::Cast(_) | Source::Map { .. }));
        // One job is one launch as it is, and needs no compile. A product is as well off as a job
        // before a chain, since its kernels have no epilogue but the bias.
        if steps + program.results.len() <= 2 || program.product.is_some() {
            return None;
        }
        let results = program.results.iter().map(|result| &result.1);
        let tensors: Vec<_> = program.inputs.iter().chain(results).copied().collect();
        let geometry = Geometry::new(&gpu.device, program, &tensors);
        let passes = Passes::new(program, geometry.fits);
        let row = geometry.along.count() * geometry.width;
        // Several passes leave each row to one block, and the grid needs a team for every row.
        if passes.passes.len() > 1 && row > MAX_REUSED_ROW || !geometry.has_every_row() {
            return None;
        }
        let text = Text::new(program, &geometry, &passes);

        let mut arguments = vec![0; tensors.len() + 1];
        arguments.extend(if text.numbers.is_empty() { &[0][..] } else { &text.numbers });
        arguments.push(geometry.length as u64);
        geometry.along.write(&mut arguments);
        if let Some(rows) = &geometry.rows {
            rows.across.write(&mut arguments);
            arguments.extend([row as f64, 1.0 / row as f64].map(f64::to_bits));
            arguments.extend(rows.teams.words());
        }
        let spaced = |(number, x): (usize, &Operand)| (*x, geometry.spacing(number, x));
        let tensors = tensors.iter().enumerate().map(spaced).collect();
        (size_of_val(&arguments[..]) <= MOST_ARGUMENT_BYTES).then(|| {
            let variants = Mutex::default();
            Self { gpu, tensors, geometry, reductions, text, arguments, variants }
        })
    }

    /// The variant for tensors at these addresses.
    fn function(&self, queue: &Queue, addresses: impl Iterator<Item = usize>) -> Result<Handle> {
        let mut misaligned = 0;
        for (number, ((x, spacing), address)) in self.tensors.iter().zip(addresses).enumerate() {
            let is_aligned = address & (self.geometry.alignment(x) - 1) == 0;
            misaligned |= u128::from(*spacing == Spacing::Packed && !is_aligned) << number;
        }
        let mut variants = lock(&self.variants);
        if let Some(variant) = variants.iter().find(|variant| variant.0 == misaligned) {
            return Ok(variant.1);
        }
        let function = self.compile(queue, misaligned)?;
        variants.push((misaligned, function));
        Ok(function)
    }

    #[cold]
    fn compile(&self, queue: &Queue, misaligned: u128) -> Result<Handle> {
        let Geometry { along, length, rows, width, held, fits, grid } = &self.geometry;
        let across = rows.as_ref().map(|rows| &rows.across);
        let constants = [
            ("TENSORS", self.tensors.len()),
            ("NUMBERS", self.text.numbers.len().max(1)),
            ("ALONG", along.0.len()),
            ("ACROSS", across.map_or(0, |across| across.0.len())),
            ("WIDTH", *width),
            ("HELD", *held),
            ("WIDE", (along.count() >> 31 != 0).into()),
            ("RAGGED", (length % width != 0).into()),
            ("FITS", (*fits).into()),
            ("CUT", (grid.blocks[1] > 1).into()),
            ("THREADS", grid.threads.max(THREADS)),
        ];
        let tensors = self.tensors.iter().enumerate().map(|(number, &(x, spacing))| {
            (x, if misaligned >> number & 1 == 1 { Spacing::Strided } else { spacing })
        });
        let constants = constants.map(|(name, value)| (name, value as i32));
        let bytes = size_of_val(&self.arguments[..]);
        queue.generated("fused", &constants, bytes, &self.text.with_tensors(tensors))
    }

    fn launch(&self, queue: &Queue, inputs: &[&Tensor], results: &[&Tensor]) -> Result<()> {
        let Geometry { rows, grid, .. } = &self.geometry;
        let partials = match rows {
            Some(rows) => rows.teams.partials(queue, *grid, 2 * self.reductions)?,
            None => None,
        };
        assert!(inputs.len() + results.len() == self.tensors.len());
        let tensors = inputs.iter().chain(results).copied();
        let mut arguments = SmallVec::<[u64; 128]>::from_slice(&self.arguments);
        for (word, x) in arguments.iter_mut().zip(tensors.chain(&partials)) {
            *word = x.address().expose_provenance() as u64;
        }
        let function = self.function(queue, arguments.iter().map(|&word| word as usize))?;
        // SAFETY: the tensors lie as the program's operands do, for which the arguments were made.
        unsafe { queue.launch_generated(function, *grid, &arguments) }
    }
}

impl Fused for Generated {
    fn run(&self, inputs: &[&Tensor], results: &[&Tensor]) -> Result<()> {
        let launch = |queue: &Queue| self.launch(queue, inputs, results);
        self.gpu.with_queue(|queue| queue.write(inputs, results, || launch(queue)))
    }
}
