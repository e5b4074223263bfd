//! Facts about LVM's volumes and their groups.

use super::probe::{FactCollector, FactSections};
use crate::map;
use crate::value::{Map, Value};

/// Only root can ask LVM. The columns are named, because `lvm.conf` may choose other ones by default.
pub(super) const LVM: FactCollector = FactCollector::optional(
    "lvm hardware",
    r#"if command -v vgs >/dev/null && [ "$(id -u)" = 0 ]; then
  report() { part "$1"; patiently "$1" --noheadings --nosuffix --units g --separator , -o "$2"; }
  report lvs lv_name,lv_size,vg_name
  report vgs vg_name,vg_size,vg_free,lv_count,pv_count
  report pvs pv_name,pv_size,pv_free,vg_name
fi"#,
    |sections| map! { "lvm" => if sections.has("vgs") { reports(sections) } else { "N/A".into() } },
);

fn reports(sections: &FactSections) -> Value {
    let rows = |report: &str, columns: &str| -> Map {
        let fields = |values: &str| columns.split(' ').zip(values.split(',')).collect::<Map>();
        sections.pairs(report, ',').map(|(name, values)| (name, fields(values))).collect()
    };
    map! {
        "lvs" => rows("lvs", "size_g vg"),
        "vgs" => rows("vgs", "size_g free_g num_lvs num_pvs"),
        "pvs" => rows("pvs", "size_g free_g vg"),
    }
    .into()
}
