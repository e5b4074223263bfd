//! Disks and their partitions.

use super::survey::{Survey, Topic};
use crate::map;
use crate::value::{Map, Value};

/// The part `disks` has a line `PATH:VALUE` for each file, and `disk-links` one for each link with its target.
pub const DEVICES: Topic = Topic::further(
    "devices hardware",
    r#"part disks
(cd /sys/block && grep -H . */size */removable */device/vendor */device/model */device/serial */queue/rotational \
  */queue/scheduler */queue/logical_block_size */queue/discard_granularity */*/start */*/size)
part holders; (cd /sys/class/block && printf '%s\n' */holders/*)
part disk-links; (cd /dev/disk && stat -c %N by-id/* by-uuid/* by-label/*)"#,
    |survey| {
        let disks = sized(survey).filter(|path| !path.contains('/'));
        map! { "devices" => disks.map(|name| (name, disk(name, survey))).collect::<Map>() }
    },
);

fn sized(survey: &Survey) -> impl Iterator<Item = &str> {
    survey.pairs("disks", ':').filter_map(|(path, _)| path.strip_suffix("/size"))
}

fn disk(name: &str, survey: &Survey) -> Map {
    let value = |file: &str| survey.value("disks", ':', &format!("{name}/{file}"));
    let sector_size = value("queue/logical_block_size").unwrap_or("512");
    let partitions = sized(survey).filter_map(|path| {
        let partition = path.strip_prefix(name)?.strip_prefix('/')?;
        let mut facts = volume(path, partition, survey);
        facts.overlay(&map! {
            "start" => value(&format!("{partition}/start"))?,
            "sectorsize" => sector_size.parse::<u32>().ok(),
            "uuid" => links("uuid", partition, survey).as_items().first(),
        });
        Some((partition, facts))
    });
    let scheduler = value("queue/scheduler").and_then(|all| Some(all.split_once('[')?.1.split_once(']')?.0));
    let mut facts = map! {
        "vendor" => value("device/vendor"),
        "model" => value("device/model"),
        "removable" => value("removable"),
        "rotational" => value("queue/rotational"),
        "support_discard" => value("queue/discard_granularity"),
        "scheduler_mode" => scheduler.unwrap_or_default(),
        "sectorsize" => sector_size,
        "partitions" => partitions.collect::<Map>(),
    };
    facts.extend(value("device/serial").map(|serial| ("serial".into(), serial.into())));
    facts.overlay(&volume(name, name, survey));
    facts
}

/// What disks and partitions both have. The kernel counts in sectors of 512 bytes, whatever the disk's own are.
fn volume(path: &str, name: &str, survey: &Survey) -> Map {
    const UNITS: [&str; 6] = ["Bytes", "KB", "MB", "GB", "TB", "PB"];
    let sectors = survey.value("disks", ':', &format!("{path}/size")).and_then(|it| it.parse::<u64>().ok());
    let bytes = sectors.unwrap_or_default().saturating_mul(512);
    let unit = (bytes.checked_ilog(1024).unwrap_or_default() as usize).min(UNITS.len() - 1);
    let holders = survey.text("holders").lines().filter_map(|line| line.strip_prefix(name)?.strip_prefix("/holders/"));
    let kinds = ["id", "uuid", "label"].into_iter();
    map! {
        "sectors" => sectors,
        "size" => format!("{:.2} {}", bytes as f64 / 1024_f64.powi(unit as i32), UNITS[unit]),
        "holders" => holders.collect::<Value>(),
        "links" => kinds.map(|kind| (format!("{kind}s"), links(kind, name, survey))).collect::<Map>(),
    }
}

fn links(kind: &str, name: &str, survey: &Survey) -> Value {
    let link = |line: &str| {
        let (link, target) = line.split_once(" -> ")?;
        let link = link.trim_matches('\'').strip_prefix("by-")?.strip_prefix(kind)?.strip_prefix('/')?;
        (target.trim_matches('\'').rsplit('/').next() == Some(name)).then(|| link.to_owned())
    };
    survey.text("disk-links").lines().filter_map(link).collect()
}
