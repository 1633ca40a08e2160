//! A metric's formula as a tree, and its arithmetic.

/// A formula over leaves: names once it is parsed, counts and facts once it is resolved.
#[derive(Clone, Debug, PartialEq)]
pub enum Expr<Leaf> {
    Number(f64),
    Leaf(Leaf),
    /// Applied left to right. It is flat so that a long sum is not a deep tree.
    Chain(Box<Self>, Vec<(Operator, Self)>),
    /// The condition, the value if it is not 0, and the value if it is.
    If(Box<[Self; 3]>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Or,
    Xor,
    And,
    Less,
    AtMost,
    Greater,
    AtLeast,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Min,
    Max,
}

/// A value, or the cause of its absence.
pub type Evaluated = Result<f64, String>;

impl Operator {
    pub fn apply(self, a: f64, b: f64) -> Evaluated {
        let value = match self {
            Self::Divide | Self::Remainder if b == 0.0 => return Err("it divides by 0".into()),
            Self::Or => (a != 0.0 || b != 0.0).into(),
            Self::Xor => ((a != 0.0) != (b != 0.0)).into(),
            Self::And => (a != 0.0 && b != 0.0).into(),
            Self::Less => (a < b).into(),
            Self::AtMost => (a <= b).into(),
            Self::Greater => (a > b).into(),
            Self::AtLeast => (a >= b).into(),
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Divide => a / b,
            Self::Remainder => a % b,
            Self::Min => a.min(b),
            Self::Max => a.max(b),
        };
        match value.is_finite() {
            true => Ok(value),
            false => Err("it overflows".into()),
        }
    }
}

impl<Leaf> Expr<Leaf> {
    pub fn binary(a: Self, operator: Operator, b: Self) -> Self {
        Self::Chain(Box::new(a), vec![(operator, b)])
    }

    /// The value, given those of the leaves. A branch that is not taken needs none.
    pub fn evaluate(&self, leaf: &mut impl FnMut(&Leaf) -> Evaluated) -> Evaluated {
        match self {
            Self::Number(number) => Ok(*number),
            Self::Leaf(name) => leaf(name),
            Self::Chain(first, rest) => {
                let first = first.evaluate(leaf)?;
                (rest.iter()).try_fold(first, |a, (operator, b)| {
                    operator.apply(a, b.evaluate(leaf)?)
                })
            }
            Self::If(parts) => {
                let [condition, yes, no] = &**parts;
                let taken = if condition.evaluate(leaf)? != 0.0 {
                    yes
                } else {
                    no
                };
                taken.evaluate(leaf)
            }
        }
    }

    /// The value, if it depends on no leaf.
    pub fn constant(&self) -> Option<f64> {
        self.evaluate(&mut |_| Err(String::new())).ok()
    }
}
