//! Comparing and sorting values as Python does.

use std::cmp::Ordering;

use super::{Error, Result, Timestamp, Value};

impl Value {
    /// Compares as Python's `<` and `>` do. Returns `None` for values that have no order, such as a number and text.
    pub fn compare(&self, other: &Self) -> Option<Ordering> {
        python_order(self, other).ok()
    }

    /// Like [`Value::compare`], but fails with an error that names the types of the two values.
    pub fn try_compare(&self, other: &Self) -> Result<Ordering> {
        self.compare(other).ok_or_else(|| Error::new(format!("cannot compare {} with {}", self.kind(), other.kind())))
    }

    /// Python's `sorted` over pairs of a key and an item. Items with equal keys keep their order.
    pub fn sort_keyed<T>(mut pairs: Vec<(Self, T)>, reverse: bool) -> Result<Vec<(Self, T)>> {
        pairs.sort_by(|(a, _), (b, _)| {
            let (Ok(ordering) | Err(ordering)) = python_order(a, b);
            if reverse { ordering.reverse() } else { ordering }
        });
        pairs.windows(2).try_for_each(|pair| pair[0].0.try_compare(&pair[1].0).map(drop))?;
        Ok(pairs)
    }
}

/// Orders two values as Python does. Where Python has no order, the `Err` holds an arbitrary one, because Rust's sort
/// needs a total order.
fn python_order(a: &Value, b: &Value) -> Result<Ordering, Ordering> {
    let arbitrary = || Err((a.kind(), a.to_string()).cmp(&(b.kind(), b.to_string())));
    match (a, b) {
        (Value::Bool(flag), _) => python_order(&Value::Int((*flag).into()), b),
        (_, Value::Bool(flag)) => python_order(a, &Value::Int((*flag).into())),
        (Value::Int(a), Value::Int(b)) => Ok(a.cmp(b)),
        (Value::Float(a), Value::Float(b)) => a.partial_cmp(b).ok_or(a.is_nan().cmp(&b.is_nan())),
        (Value::Int(a), Value::Float(b)) => {
            (*a as f64).partial_cmp(b).map(|rough| rough.then(a.cmp(&(*b as i128)))).ok_or(Ordering::Less)
        }
        (Value::Float(_), Value::Int(_)) => python_order(b, a).map(Ordering::reverse).map_err(Ordering::reverse),
        (Value::Text(a), Value::Text(b)) => Ok(a.cmp(b)),
        (Value::Bytes(a), Value::Bytes(b)) => Ok(a.cmp(b)),
        (Value::Timestamp(a), Value::Timestamp(b)) => Ok(since_epoch(a).cmp(&since_epoch(b))),
        (Value::List(a), Value::List(b)) => {
            let mut differences = a.iter().zip(b.iter()).filter(|(a, b)| a != b).map(|(a, b)| python_order(a, b));
            differences.find(|ordering| *ordering != Ok(Ordering::Equal)).unwrap_or(Ok(a.len().cmp(&b.len())))
        }
        _ if a == b => Err(Ordering::Equal),
        _ => arbitrary(),
    }
}

fn since_epoch(timestamp: &Timestamp) -> jiff::SignedDuration {
    let local = timestamp.date.to_datetime(timestamp.time.unwrap_or_default());
    let offset = timestamp.offset.map_or(0, |offset| offset.seconds());
    local.duration_since(jiff::civil::datetime(1970, 1, 1, 0, 0, 0, 0)) - jiff::SignedDuration::from_secs(offset.into())
}
