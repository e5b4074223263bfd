//! Processors, memory and the maker's labels.

use itertools::Itertools;

use super::survey::{Survey, Topic};
use crate::map;
use crate::value::{Map, Value};

pub const HARDWARE: Topic = Topic::further(
    "hardware processor processor_cores processor_count mounts",
    r#"files /proc/cpuinfo /proc/meminfo /proc/uptime
part nproc; nproc
part labels; (cd /sys/devices/virtual/dmi/id && grep . bios_* board_* chassis_* product_* sys_vendor)"#,
    |survey| [processors(survey), memory(survey), labels(survey)].into_iter().flatten().collect(),
)
.needs("platform");

pub const LOAD: Topic = Topic::further("loadavg", "files /proc/loadavg", |survey| {
    let loads = survey.text("/proc/loadavg").split(' ').filter_map(|load| load.parse::<f64>().ok());
    map! { "loadavg" => Map::from_iter(["1m", "5m", "15m"].into_iter().zip(loads)) }
});

const LABELS: &str = "bios_date bios_vendor bios_version board_asset_tag board_name board_serial board_vendor \
    board_version chassis_asset_tag chassis_serial chassis_vendor chassis_version product_name product_serial \
    product_uuid product_version";

fn processors(survey: &Survey) -> Map {
    let lines = || survey.pairs("/proc/cpuinfo", ':');
    let all = |key| lines().filter(move |(known, _)| *known == key).map(|(_, value)| value);
    let number = |key| all(key).next()?.parse::<usize>().ok().filter(|number| *number > 0);
    let threads = all("processor").count();
    // Where no sockets are named, as on ARM, each processor counts as one.
    let sockets = Some(all("physical id").unique().count()).filter(|count| *count > 0).unwrap_or(threads);
    let cores = number("cpu cores").unwrap_or(1);
    let described = lines().filter(|(key, _)| matches!(*key, "processor" | "vendor_id" | "model name" | "cpu"));
    map! {
        "processor" => described.map(|(_, value)| value).collect::<Value>(),
        "processor_count" => sockets,
        "processor_cores" => cores,
        "processor_threads_per_core" => (number("siblings").unwrap_or(1) / cores).max(1),
        "processor_vcpus" => threads,
        "processor_nproc" => survey.text("nproc").parse().unwrap_or(threads),
        "flags" => all("flags").next().unwrap_or_default().split_whitespace().collect::<Value>(),
    }
}

fn memory(survey: &Survey) -> Map {
    let megabytes = |key| Some(survey.value("/proc/meminfo", ':', key)?.split(' ').next()?.parse::<i64>().ok()? / 1024);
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
        "uptime_seconds" => survey.text("/proc/uptime").split('.').next().and_then(|it| it.parse::<u64>().ok()),
    }
}

fn labels(survey: &Survey) -> Map {
    let files = LABELS.split_whitespace().map(|name| (name, name)).chain([("system_vendor", "sys_vendor")]);
    files.map(|(name, file)| (name, survey.value("labels", ':', file).unwrap_or("NA"))).collect()
}
