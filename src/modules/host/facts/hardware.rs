//! Facts about processors, memory, load, and the firmware's DMI data.

use itertools::Itertools;

use super::probe::{FactCollector, FactSections};
use crate::map;
use crate::value::{Map, Value};

pub(super) const HARDWARE: FactCollector = FactCollector::optional(
    "hardware processor processor_cores processor_count mounts",
    r"files /proc/cpuinfo /proc/meminfo /proc/uptime
part nproc; nproc
part labels; (cd /sys/devices/virtual/dmi/id && grep . bios_* board_* chassis_* product_* sys_vendor)",
    |sections| [processor_facts(sections), memory_facts(sections), dmi_facts(sections)].into_iter().flatten().collect(),
)
.depending_on("platform");

pub(super) const LOAD: FactCollector = FactCollector::optional("loadavg", "files /proc/loadavg", |sections| {
    let loads = sections.text("/proc/loadavg").split(' ').filter_map(|load| load.parse::<f64>().ok());
    map! { "loadavg" => Map::from_iter(["1m", "5m", "15m"].into_iter().zip(loads)) }
});

const DMI_FACT_NAMES: &str = "bios_date bios_vendor bios_version board_asset_tag board_name board_serial board_vendor \
    board_version chassis_asset_tag chassis_serial chassis_vendor chassis_version product_name product_serial \
    product_uuid product_version";

/// The chassis types of SMBIOS, from 0 on, as Ansible spells them.
const FORM_FACTORS: &str = "Unknown,Other,Unknown,Desktop,Low Profile Desktop,Pizza Box,Mini Tower,Tower,Portable,Laptop,\
    Notebook,Hand Held,Docking Station,All In One,Sub Notebook,Space-saving,Lunch Box,Main Server Chassis,\
    Expansion Chassis,Sub Chassis,Bus Expansion Chassis,Peripheral Chassis,RAID Chassis,Rack Mount Chassis,Sealed-case PC,\
    Multi-system,CompactPCI,AdvancedTCA,Blade,Blade Enclosure,Tablet,Convertible,Detachable,IoT Gateway,Embedded PC,\
    Mini PC,Stick PC";

fn processor_facts(sections: &FactSections) -> Map {
    let lines = || sections.pairs("/proc/cpuinfo", ':');
    let values = |key| lines().filter(move |(known, _)| *known == key).map(|(_, value)| value);
    let number = |key| values(key).next()?.parse::<usize>().ok().filter(|number| *number > 0);
    let threads = values("processor").count();
    // If `/proc/cpuinfo` names no sockets, as on ARM, each processor counts as one socket.
    let sockets = Some(values("physical id").unique().count()).filter(|count| *count > 0).unwrap_or(threads);
    let cores = number("cpu cores").unwrap_or(1);
    let description_lines = lines().filter(|(key, _)| matches!(*key, "processor" | "vendor_id" | "model name" | "cpu"));
    map! {
        "processor" => description_lines.map(|(_, value)| value).collect::<Value>(),
        "processor_count" => sockets,
        "processor_cores" => cores,
        "processor_threads_per_core" => (number("siblings").unwrap_or(1) / cores).max(1),
        "processor_vcpus" => threads,
        "processor_nproc" => sections.text("nproc").parse().unwrap_or(threads),
        "flags" => values("flags").next().unwrap_or_default().split_whitespace().collect::<Value>(),
    }
}

fn memory_facts(sections: &FactSections) -> Map {
    let megabytes =
        |key| Some(sections.value("/proc/meminfo", ':', key)?.split(' ').next()?.parse::<i64>().ok()? / 1024);
    let Some(total) = megabytes("MemTotal") else { return Map::new() };
    let [free, buffers, cached, swap, free_swap, cached_swap] =
        ["MemFree", "Buffers", "Cached", "SwapTotal", "SwapFree", "SwapCached"].map(|key| megabytes(key).unwrap_or(0));
    let available = free + buffers + cached;
    map! {
        "memtotal_mb" => total,
        "memfree_mb" => free,
        "swaptotal_mb" => swap,
        "swapfree_mb" => free_swap,
        "memory_mb" => map! {
            "real" => map! { "total" => total, "used" => total - free, "free" => free },
            "nocache" => map! { "used" => total - available, "free" => available },
            "swap" => map! { "total" => swap, "used" => swap - free_swap, "free" => free_swap, "cached" => cached_swap },
        },
        "uptime_seconds" => sections.text("/proc/uptime").split('.').next().and_then(|seconds| seconds.parse::<u64>().ok()),
    }
}

fn dmi_facts(sections: &FactSections) -> Map {
    let files = DMI_FACT_NAMES.split_whitespace().map(|name| (name, name)).chain([("system_vendor", "sys_vendor")]);
    let mut facts: Map =
        files.map(|(name, file)| (name, sections.value("labels", ':', file).unwrap_or("NA"))).collect();
    let form_factor = |code: &str| {
        let known = code.parse().ok().and_then(|index| FORM_FACTORS.split(',').nth(index));
        known.map_or_else(|| format!("unknown ({code})"), str::to_owned)
    };
    facts.insert("form_factor", sections.value("labels", ':', "chassis_type").map_or_else(|| "NA".into(), form_factor));
    facts
}
