//! Permissions as `mode` gives them: a number, octal digits, or `chmod`'s letters.

use crate::value::{Error, Result, Value};

const ALL: u32 = 0o7777;
/// Each class of users: its letter, the bits that belong to it, and where its `rwx` lies.
const CLASSES: [(char, u32, u32); 3] = [('u', 0o4700, 6), ('g', 0o2070, 3), ('o', 0o1007, 0)];

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Mode {
    Exact(u32),
    Symbolic(Vec<Clause>),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Clause {
    /// The bits of the classes that it names. If it names none it means all, less the umask.
    classes: Option<u32>,
    operator: char,
    letters: String,
}

impl Mode {
    pub(super) fn parse(value: &Value) -> Result<Self> {
        let text = value.to_string();
        let digits = text.trim().trim_start_matches("0o");
        let mode = match value.as_int().or_else(|| i64::from_str_radix(digits, 8).ok()) {
            Some(number) => u32::try_from(number).ok().filter(|bits| *bits <= ALL).map(Self::Exact),
            None => text.split(',').map(clauses).collect::<Option<Vec<_>>>().map(|all| Self::Symbolic(all.concat())),
        };
        mode.ok_or_else(|| {
            Error::new(format!("`{text}` is not a mode"))
                .hint("write octal digits in quotes, as in `\"0644\"`, or letters, as in `u=rw,go=r`")
        })
    }

    /// What becomes of the `current` bits.
    pub(super) fn applied_to(&self, current: u32, is_folder: bool, umask: u32) -> u32 {
        match self {
            Self::Exact(bits) => *bits,
            Self::Symbolic(all) => all.iter().fold(current, |bits, clause| clause.applied_to(bits, is_folder, umask)),
        }
    }
}

fn clauses(text: &str) -> Option<Vec<Clause>> {
    let (names, actions) = text.split_at(text.find(['+', '-', '='])?);
    let bits_of = |name| CLASSES.iter().find(|class| class.0 == name).map(|class| class.1);
    let named = names.chars().try_fold(0, |bits, name| Some(bits | if name == 'a' { ALL } else { bits_of(name)? }))?;
    let operators = actions.chars().filter(|c| "+-=".contains(*c));
    let clause = |(operator, letters): (char, &str)| {
        let clause = Clause { classes: (named != 0).then_some(named), operator, letters: letters.to_owned() };
        letters.chars().all(|letter| "rwxXstugo".contains(letter)).then_some(clause)
    };
    operators.zip(actions.split(['+', '-', '=']).skip(1)).map(clause).collect()
}

impl Clause {
    fn applied_to(&self, current: u32, is_folder: bool, umask: u32) -> u32 {
        let meaning = |letter| match letter {
            'r' => 0o444,
            'w' => 0o222,
            'x' => 0o111,
            'X' if is_folder || current & 0o111 != 0 => 0o111,
            's' => 0o6000,
            't' => 0o1000,
            _ => CLASSES.iter().find(|class| class.0 == letter).map_or(0, |class| (current >> class.2 & 7) * 0o111),
        };
        let bits = self.letters.chars().map(meaning).fold(0, |all, bits| all | bits) & self.classes.unwrap_or(!umask);
        match self.operator {
            '+' => current | bits,
            '-' => current & !bits,
            _ => current & !self.classes.unwrap_or(ALL) | bits,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_gives_its_bits() {
        for (written, current, is_folder, expected) in [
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
            let bits = Mode::parse(&written).expect("a mode").applied_to(current, is_folder, 0o022);
            assert_eq!(bits, expected, "{written} on {current:o} gave {bits:o}");
        }
    }

    #[test]
    fn what_is_no_mode_is_refused() {
        for written in ["rw-r--r--", "", "0888", "17777", "-1", "u+z", "u+x,", "preserve"] {
            assert!(Mode::parse(&written.into()).is_err(), "{written}");
        }
    }
}
