//! Facts about the kernel, the machine, the host's names and its Python.

use indexmap::IndexMap;
use itertools::Itertools;

use super::probe::{FactCollector, FactSections};
use crate::map;
use crate::value::{Map, Value};

pub(super) const PLATFORM: FactCollector = FactCollector::minimal(
    "platform system kernel kernel_version machine architecture machine_id",
    r#"set -- $(uname -snrm)
part uname; echo "$*"
part kernel_version; uname -v
part bits; getconf LONG_BIT
part names
if address=$(patiently getent ahosts "$2"); then patiently getent hosts "${address%% *}"
elif ! command -v getent >/dev/null; then echo "- $(patiently hostname -f)"
fi
files /etc/machine-id"#,
    platform,
);

/// The facts are those of `$python`, the interpreter that Ansible would use. With `-V` it ends before it loads anything.
/// A wrapper, such as a shim of pyenv, may do much more, so the system's Python stands in for it.
pub(super) const PYTHON: FactCollector = FactCollector::minimal(
    "python python_version",
    r#"for python in "$python" /usr/bin/python3; do
  case $(readlink -f "$python") in */python[23].* | */platform-python* | */pypy*)
    part python; echo "$python"; patiently "$python" -V 2>&1; break
  esac
done"#,
    python,
);

pub(super) const CMDLINE: FactCollector = FactCollector::minimal("cmdline", "files /proc/cmdline", cmdline);

/// The output of `uname -snrm`: the system, the node name, the kernel release and the machine.
pub(super) fn uname(sections: &FactSections) -> [&str; 4] {
    let mut words = sections.text("uname").split(' ');
    std::array::from_fn(|_| words.next().unwrap_or_default())
}

fn platform(sections: &FactSections) -> Map {
    let [system, node, kernel, machine] = uname(sections);
    let names: Vec<_> = sections.text("names").split_whitespace().skip(1).collect();
    let fqdn = names.iter().find(|name| name.contains('.')).or(names.first()).copied().unwrap_or(node);
    let is_32_bit_x86 = matches!(machine, "i386" | "i486" | "i586" | "i686");
    let bits = match sections.text("bits") {
        "" if machine.contains("64") || machine == "s390x" => "64",
        "" => "32",
        bits => bits,
    };
    let mut facts = map! {
        "system" => system,
        "kernel" => kernel,
        "kernel_version" => sections.text("kernel_version"),
        "machine" => machine,
        "architecture" => if is_32_bit_x86 { "i386" } else { machine },
        "userspace_bits" => bits,
        "nodename" => node,
        "hostname" => node.split('.').next(),
        "fqdn" => fqdn,
        "domain" => fqdn.split_once('.').map_or("", |(_, domain)| domain),
    };
    if is_32_bit_x86 || machine == "x86_64" {
        facts.insert("userspace_architecture", if bits == "64" { "x86_64" } else { "i386" });
    }
    if sections.has("/etc/machine-id") {
        facts.insert("machine_id", sections.text("/etc/machine-id"));
    }
    facts
}

fn python(sections: &FactSections) -> Map {
    let facts = || {
        let (executable, said) = sections.text("python").split_once("\nPython ")?;
        let full = said.split_whitespace().next()?.trim_end_matches('+');
        let (numbers, suffix) = full.split_at(full.find(char::is_alphabetic).unwrap_or(full.len()));
        let (major, minor, micro) =
            numbers.split('.').map_while(|number| number.parse::<u32>().ok()).collect_tuple()?;
        let levels = [("a", "alpha"), ("b", "beta"), ("rc", "candidate")];
        let level = levels.iter().find_map(|(mark, level)| Some((*level, suffix.strip_prefix(mark)?.parse().ok()?)));
        let (level, serial) = level.unwrap_or(("final", 0_u32));
        let version =
            map! { "major" => major, "minor" => minor, "micro" => micro, "releaselevel" => level, "serial" => serial };
        let python = map! {
            "executable" => executable,
            "version_info" => version.values().collect::<Value>(),
            "version" => version,
            "type" => if said.contains("PyPy") { "pypy" } else { "cpython" },
        };
        Some(map! { "python" => python, "python_version" => full })
    };
    facts().unwrap_or_default()
}

fn cmdline(sections: &FactSections) -> Map {
    let mut parameters = IndexMap::<String, Vec<Value>>::new();
    for word in shlex::split(sections.text("/proc/cmdline")).unwrap_or_default() {
        let (name, value) = word.split_once('=').map_or((&*word, true.into()), |(name, value)| (name, value.into()));
        parameters.entry(name.into()).or_default().push(value);
    }
    let last_values = parameters.iter().map(|(name, values)| (name, values.last()));
    let all_values = parameters.iter().map(|(name, values)| match &values[..] {
        [only] => (name, only.clone()),
        _ => (name, values.clone().into()),
    });
    map! { "cmdline" => Map::from_iter(last_values), "proc_cmdline" => Map::from_iter(all_values) }
}
