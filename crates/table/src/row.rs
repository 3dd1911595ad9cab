//! What a row of the op table can say, and the words in which `rows.rs` says it.

use tenon_dtypes::DTypeSet;

use crate::Op;
use crate::composition::Formula;

/// The C function that runs an op. The families' numbers start at 1, 64, 128 and 192.
#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    Unary,
    Binary,
    Reduce,
    /// `tenon_NAME`.
    Other,
}

/// A tensor that an op reads.
#[derive(Clone, Copy)]
pub struct Operand {
    pub name: &'static str,
    pub dtypes: DTypeSet,
    /// Takes part in type promotion, unlike an index or a mask.
    pub promotes: bool,
    /// Kernels work when the result is the very same view as this operand.
    pub in_place: bool,
    /// Holds positions, which can be out of range.
    pub is_index: bool,
    pub is_optional: bool,
    /// Is often a plain number, which C++ then takes as well as a tensor.
    pub takes_number: bool,
}

/// An argument that is no tensor. Its type is that of its default.
#[derive(Clone, Copy)]
pub struct Attribute {
    pub name: &'static str,
    pub default: Preset,
}

#[derive(Clone, Copy)]
pub enum Preset {
    Integer(i64),
    Real(f64),
    False,
}

/// The result's dtype, given the operands' common dtype.
#[derive(Clone, Copy, PartialEq)]
pub enum Yields {
    Common,
    /// As `Common`, but bool is refused, as in NumPy.
    Number,
    /// As `Common`, but bool gives i8, as in NumPy.
    WidenedBool,
    /// As `Common`, but bool and integers give f32.
    Float,
    /// As `Common`, but bool and integers give i64, and u64 stays.
    Total,
    Bool,
    /// Bool, from an order that is worked out on the operands' true values.
    Order,
    Index,
    /// The last operand, which is not a tensor but the dtype that the caller asks for.
    Given,
}

/// The result's shape.
#[derive(Clone, Copy, PartialEq)]
pub enum Shaped {
    /// That to which the operands broadcast. Each element comes from one element of each.
    Elementwise,
    /// That of the first operand, with at most one axis changed.
    AsFirst,
    /// That of the operand, less the axes that are reduced.
    Reduced,
    /// That of the first operand, with the second's axes in place of one.
    Taken,
    /// That of the second operand.
    AsSecond,
    /// `[batch.., m, k]` by `[batch.., k, n]`.
    Multiplied,
    /// `[batch.., k]` by `[n, k]`.
    Projected,
    /// That of the first operand, with the last size of the third.
    Attended,
    /// Whatever the caller asks for. The op reads no tensor.
    Asked,
}

/// What an op's time goes on, for the scheduler.
#[derive(Clone, Copy, PartialEq)]
pub enum Cost {
    /// Reading its operands and writing its result.
    Memory,
    /// Reading only as much as it writes.
    Gather,
    /// A function such as `exp` for each element of the result.
    Function,
    Random,
    Sort,
    Product,
    Attention,
}

/// Where the bindings get their function for an op.
#[derive(Clone, Copy, PartialEq)]
pub enum Wrapper {
    /// From the row. An op outside the families has the C function
    /// `tenon_NAME(operands.., attributes.., into, out)`.
    Generated,
    /// Its arguments are lists, dtypes or structs, to which each host gives a form of its own.
    ByHand,
}

#[derive(Clone, Copy)]
pub struct Row {
    pub op: Op,
    pub name: &'static str,
    /// For C.
    pub name_with_nul: &'static str,
    /// The name of the same function in the Python array API standard, where that differs.
    pub standard_name: Option<&'static str>,
    /// The lines of its comment in the table. Arguments and other ops are in backquotes.
    pub doc: &'static [&'static str],
    pub family: Family,
    pub operands: &'static [Operand],
    pub attributes: &'static [Attribute],
    pub wrapper: Wrapper,
    pub yields: Yields,
    pub shaped: Shaped,
    pub cost: Cost,
    /// The op in terms of others, for any backend that has no kernel for it.
    pub(crate) formula: Option<Formula>,
}

impl Row {
    pub(crate) const fn also(self, standard_name: &'static str) -> Self {
        Self { standard_name: Some(standard_name), ..self }
    }

    pub(crate) const fn with(self, attributes: &'static [Attribute]) -> Self {
        Self { attributes, ..self }
    }

    pub(crate) const fn by_hand(self) -> Self {
        Self { wrapper: Wrapper::ByHand, ..self }
    }

    pub(crate) const fn composed(self, formula: Formula) -> Self {
        assert!(matches!(self.shaped, Shaped::Elementwise), "a formula is elementwise");
        assert!(!matches!(self.yields, Yields::Order), "a comparison has no formula");
        Self { formula: Some(formula), ..self }
    }
}

/// An op with a C function of its own. The table fills in its number, name and doc.
pub const fn own(operands: &'static [Operand], yields: Yields, shaped: Shaped, cost: Cost) -> Row {
    Row {
        op: Op::Neg,
        name: "",
        name_with_nul: "",
        standard_name: None,
        doc: &[],
        family: Family::Other,
        operands,
        attributes: &[],
        wrapper: Wrapper::Generated,
        yields,
        shaped,
        cost,
        formula: None,
    }
}

pub const X: Operand = value("x", DTypeSet::DENSE);
pub const A: Operand = value("a", DTypeSet::DENSE).in_place().or_number();
pub const B: Operand = Operand { name: "b", ..A };

pub const fn unary(yields: Yields, cost: Cost) -> Row {
    Row {
        family: Family::Unary,
        ..own(const { &[X.in_place()] }, yields, Shaped::Elementwise, cost)
    }
}

pub const fn binary(yields: Yields, cost: Cost) -> Row {
    Row { family: Family::Binary, ..own(&[A, B], yields, Shaped::Elementwise, cost) }
}

pub const fn reduction(yields: Yields) -> Row {
    Row { family: Family::Reduce, ..own(&[X], yields, Shaped::Reduced, Cost::Memory) }
}

pub const fn value(name: &'static str, dtypes: DTypeSet) -> Operand {
    Operand { promotes: true, ..control(name, dtypes) }
}

pub const fn control(name: &'static str, dtypes: DTypeSet) -> Operand {
    Operand {
        name,
        dtypes,
        promotes: false,
        in_place: false,
        is_index: false,
        is_optional: false,
        takes_number: false,
    }
}

impl Operand {
    pub(crate) const fn in_place(self) -> Self {
        Self { in_place: true, ..self }
    }

    pub(crate) const fn optional(self) -> Self {
        Self { is_optional: true, ..self }
    }

    pub(crate) const fn or_number(self) -> Self {
        Self { takes_number: true, ..self }
    }
}
