//! Parses and applies the `mode` option: a number, octal digits, or `chmod`'s symbolic notation.

use crate::value::{Error, Result, Value};

const ALL_BITS: u32 = 0o7777;
/// For each class of users: its letter, the mask of its bits, and the shift of its `rwx` bits.
const CLASSES: [(char, u32, u32); 3] = [('u', 0o4700, 6), ('g', 0o2070, 3), ('o', 0o1007, 0)];

#[derive(Clone, Debug, PartialEq)]
pub(super) enum FileMode {
    Exact(u32),
    Symbolic(Vec<ModeClause>),
}

/// One operation of a symbolic mode, such as `go-w`.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct ModeClause {
    /// The mask of the classes that the clause names. `None` means all classes, except for the bits of the umask.
    classes: Option<u32>,
    operator: char,
    letters: String,
}

impl FileMode {
    pub(super) fn parse(value: &Value) -> Result<Self> {
        let text = value.to_string();
        let digits = text.trim().trim_start_matches("0o");
        let mode = match value.as_int().or_else(|| i64::from_str_radix(digits, 8).ok()) {
            Some(number) => u32::try_from(number).ok().filter(|bits| *bits <= ALL_BITS).map(Self::Exact),
            None => {
                text.split(',').map(parse_clauses).collect::<Option<Vec<_>>>().map(|all| Self::Symbolic(all.concat()))
            }
        };
        mode.ok_or_else(|| {
            Error::new(format!("`{text}` is not a mode"))
                .hint("write octal digits in quotes, as in `\"0644\"`, or letters, as in `u=rw,go=r`")
        })
    }

    /// The permission bits that result from applying this mode to `current`.
    pub(super) fn apply(&self, current: u32, is_directory: bool, umask: u32) -> u32 {
        match self {
            Self::Exact(bits) => *bits,
            Self::Symbolic(all) => all.iter().fold(current, |bits, clause| clause.apply(bits, is_directory, umask)),
        }
    }
}

fn parse_clauses(text: &str) -> Option<Vec<ModeClause>> {
    let (names, actions) = text.split_at(text.find(['+', '-', '='])?);
    let bits_of = |name| CLASSES.iter().find(|class| class.0 == name).map(|class| class.1);
    let named =
        names.chars().try_fold(0, |bits, name| Some(bits | if name == 'a' { ALL_BITS } else { bits_of(name)? }))?;
    let operators = actions.chars().filter(|c| "+-=".contains(*c));
    let clause = |(operator, letters): (char, &str)| {
        let clause = ModeClause { classes: (named != 0).then_some(named), operator, letters: letters.to_owned() };
        letters.chars().all(|letter| "rwxXstugo".contains(letter)).then_some(clause)
    };
    operators.zip(actions.split(['+', '-', '=']).skip(1)).map(clause).collect()
}

impl ModeClause {
    fn apply(&self, current: u32, is_directory: bool, umask: u32) -> u32 {
        let letter_bits = |letter| match letter {
            'r' => 0o444,
            'w' => 0o222,
            'x' => 0o111,
            'X' if is_directory || current & 0o111 != 0 => 0o111,
            's' => 0o6000,
            't' => 0o1000,
            _ => CLASSES.iter().find(|class| class.0 == letter).map_or(0, |class| (current >> class.2 & 7) * 0o111),
        };
        let bits =
            self.letters.chars().map(letter_bits).fold(0, |all, bits| all | bits) & self.classes.unwrap_or(!umask);
        match self.operator {
            '+' => current | bits,
            '-' => current & !bits,
            _ => current & !self.classes.unwrap_or(ALL_BITS) | bits,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_gives_its_bits() {
        for (written, current, is_directory, expected) in [
            (Value::from("640"), 0o777, false, 0o640),
            ("0o2775".into(), 0, true, 0o2775),
            (644.into(), 0, false, 0o1204),
            ("u=rwx,g=u,o=".into(), 0o666, false, 0o770),
            ("go-w,u+x".into(), 0o666, false, 0o744),
            ("a+X".into(), 0o644, false, 0o644),
            ("a+X".into(), 0o744, false, 0o755),
            ("u=rwX,go=rX".into(), 0o600, true, 0o755),
            ("+w".into(), 0o444, false, 0o644),
            ("u+s-w,o+t".into(), 0o755, false, 0o5555),
            ("g=rx".into(), 0o2775, true, 0o755),
        ] {
            let bits = FileMode::parse(&written).expect("a mode").apply(current, is_directory, 0o022);
            assert_eq!(bits, expected, "{written} on {current:o} gave {bits:o}");
        }
    }

    #[test]
    fn an_invalid_mode_is_refused() {
        for written in ["rw-r--r--", "", "0888", "17777", "-1", "u+z", "u+x,", "preserve"] {
            assert!(FileMode::parse(&written.into()).is_err(), "{written}");
        }
    }
}
