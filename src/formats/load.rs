//! From a listed tensor to one in host memory: a copy, or on request a mapping.

use std::sync::Mutex;

use super::disk::Disk;
use super::parse::{Entry, about};
use crate::backend::Backend;
use crate::backend::cpu::Cpu;
use crate::error::{Error, ErrorKind, Result, error, quoted};
use crate::sys::fallible;
use crate::sys::room::Claim;
use crate::tensor::{DType, Layout, Shape, Tensor, check_rank, item_shape};

/// A smaller tensor is copied: that is as quick, and a process has a limited number of mappings.
const SMALLEST_MAPPED: u64 = 256 << 10;
/// The least that is worth another thread: reading it takes some 20 µs.
const SMALLEST_PIECE: usize = 256 << 10;

pub fn on_host(disk: &Disk, entry: &Entry, dtype: DType, map: bool) -> Result<Tensor> {
    check_rank(entry.shape.len())?;
    let mut shape = Shape::from(&entry.shape[..]);
    if entry.column_major {
        shape.reverse();
    }
    let tensor = if map && obstacle(entry, dtype).is_none() {
        let storage = disk.parse(|_| {
            read_member(disk, entry, &mut [])?;
            disk.map(start(entry), entry.bytes as usize)
        })?;
        Tensor::over(storage, dtype, Layout::dense(item_shape(dtype, &shape)?))?
    } else {
        copied(disk, entry, dtype, &shape)?
    };
    if !entry.column_major {
        return Ok(tensor);
    }
    Ok(tensor.view(tensor.layout().permuted(&(0..shape.len()).rev().collect::<Shape>())))
}

/// Where the data is in the file, unless it is compressed.
fn start(entry: &Entry) -> u64 {
    entry.offset + entry.member.map_or(0, |member| member.start)
}

/// Why a tensor can't be mapped.
fn obstacle(entry: &Entry, dtype: DType) -> Option<&'static str> {
    let obstacles = [
        (entry.member.is_some_and(|member| member.deflated), "compressed"),
        (entry.big_endian, "big-endian"),
        (!start(entry).is_multiple_of(dtype.alignment() as u64), "not aligned in its file"),
        (entry.bytes < SMALLEST_MAPPED, "small"),
    ];
    obstacles.into_iter().find_map(|(holds, reason)| holds.then_some(reason))
}

fn copied(disk: &Disk, entry: &Entry, dtype: DType, shape: &Shape) -> Result<Tensor> {
    let cpu = Cpu::get()?;
    let no_room = |error: Error| {
        if error.kind() != ErrorKind::Memory {
            return error;
        }
        let advice = match obstacle(entry, dtype) {
            None => "TENON_FILE_MAP (`map` in C++ and Lisp) opens a file with no copy".into(),
            Some(reason) => format!("TENON_FILE_MAP would copy it too, since it is {reason}"),
        };
        let (name, cause) = (quoted(&entry.name), error.message());
        error!(Memory, "a copy of {name} in {} does not fit: {cause}; {advice}", disk.shown)
    };
    let again = |_| {
        // To the system, the blocks that we keep for reuse are taken.
        cpu.trim();
        Claim::new(entry.bytes)
    };
    let _claim = Claim::new(entry.bytes).or_else(again).map_err(no_room)?;
    let mut tensor = Tensor::allocate(cpu, dtype, shape).map_err(no_room)?;
    let bytes = tensor.unshared_bytes();
    disk.parse(|_| match entry.member {
        Some(_) => read_member(disk, entry, bytes),
        None => read_in_pieces(cpu, disk, entry.offset, bytes),
    })?;
    if entry.big_endian {
        swap_bytes(dtype, bytes);
    }
    Ok(tensor)
}

/// For an array in an archive, reads the start of its data, and checks all of it against its CRC.
fn read_member(disk: &Disk, entry: &Entry, into: &mut [u8]) -> Result<()> {
    let read = entry.member.map_or(Ok(()), |member| member.read(disk.source(), entry.offset, into));
    read.map_err(|error| about(&format!("has an array {} that", quoted(&entry.name)), error))
}

/// One thread can't take all that the page cache gives, least of all into pages that are new.
fn read_in_pieces(cpu: &'static Cpu, disk: &Disk, offset: u64, into: &mut [u8]) -> Result<()> {
    let count = (into.len() / SMALLEST_PIECE).min(cpu.threads());
    if count <= 1 {
        return disk.source().read(offset, into);
    }
    let step = into.len().div_ceil(count);
    let pieces = into.chunks_mut(step).map(|piece| Ok(Mutex::new((piece, Ok(())))));
    let pieces = fallible::collect(pieces)?;
    cpu.share(pieces.len(), &|number| {
        let (piece, outcome) = &mut *pieces[number].lock().expect("a piece has one reader");
        *outcome = disk.source().read(offset + (number * step) as u64, piece);
    })?;
    pieces.into_iter().try_for_each(|piece| piece.into_inner().expect("its reader finished").1)
}

fn swap_bytes(dtype: DType, bytes: &mut [u8]) {
    // A width that the compiler knows lets it use vectors.
    fn swap<const WIDTH: usize>(bytes: &mut [u8]) {
        bytes.as_chunks_mut::<WIDTH>().0.iter_mut().for_each(|number| number.reverse());
    }
    match (dtype.block_format().map(|format| format.ordered_numbers()), dtype.item_bytes()) {
        (Some(numbers), block_bytes) => bytes.chunks_exact_mut(block_bytes).for_each(|block| {
            numbers.clone().for_each(|(at, width)| block[at..at + width].reverse());
        }),
        (None, 2) => swap::<2>(bytes),
        (None, 4) => swap::<4>(bytes),
        (None, 8) => swap::<8>(bytes),
        (None, _) => {}
    }
}
