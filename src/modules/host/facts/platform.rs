//! Facts about the kernel, the machine, the host's names and its Python.

use indexmap::IndexMap;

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

/// The probe does not start Python, so the version comes from the name of the interpreter's file.
pub(super) const PYTHON: FactCollector = FactCollector::minimal(
    "python python_version",
    r#"if python=$(PATH=/usr/bin:$PATH; command -v python3); then part python; echo "$python"; readlink -f "$python"; fi"#,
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
        let (executable, file) = sections.text("python").split_once('\n')?;
        let minor: u32 = file.rsplit_once("python3.")?.1.parse().ok()?;
        let python = map! { "executable" => executable, "version" => map! { "major" => 3, "minor" => minor } };
        Some(map! { "python" => python, "python_version" => format!("3.{minor}") })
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
