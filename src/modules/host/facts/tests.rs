//! Tests of the fact collectors' parsers, and of `gather_subset`.

use itertools::Itertools;

use super::probe::{FactCollector, FactSections};
use super::*;

/// Runs the collector's parser on the sections, and returns the facts at the dotted `paths`, joined by `|`.
fn parsed_facts(collector: &FactCollector, sections: &[(&str, &str)], paths: &str) -> String {
    let stdout = sections.iter().map(|(name, text)| format!("\0\x1e{name}\0{text}\n")).join("");
    let facts = Value::from((collector.parse)(&FactSections::new(&stdout, Default::default())));
    let fact = |path: &str| facts.get_path(&path.split('.').collect_vec()).map_or("-".into(), Value::to_string);
    paths.split(' ').map(fact).join("|")
}

#[test]
fn distributions_have_the_names_that_playbooks_test_for() {
    let centos = ("/etc/centos-release", "CentOS Linux release 7.9.2009 (Core)");
    let debian = ("/etc/debian_version", "12.11");
    for (release, other, expected) in [
        ("ID=debian\nVERSION_ID=\"12\"\nVERSION_CODENAME=bookworm", debian, "Debian|Debian|12.11|12|bookworm"),
        ("ID=ubuntu\nVERSION_ID=\"24.04\"\nVERSION_CODENAME=noble", debian, "Ubuntu|Debian|24.04|24|noble"),
        ("ID=\"centos\"\nVERSION_ID=\"7\"\nVERSION=\"7 (Core)\"", centos, "CentOS|RedHat|7.9|7|Core"),
        ("ID=rocky\nVERSION_ID=9.4\nVERSION=\"9.4 (Blue Onyx)\"", centos, "Rocky|RedHat|9.4|9|Blue Onyx"),
        ("ID=alpine\nVERSION_ID=3.20.1", debian, "Alpine|Alpine|3.20.1|3|NA"),
        ("ID=sles\nVERSION_ID=15.6", debian, "SLES|Suse|15.6|15|6"),
        ("ID=new\nNAME=Newcomer\nID_LIKE=\"other rhel\"", debian, "Newcomer|RedHat|NA|NA|NA"),
        ("", ("kernel", "Linux 6.1"), "OtherLinux|OtherLinux|NA|NA|NA"),
    ] {
        let paths = "distribution os_family distribution_version distribution_major_version distribution_release";
        assert_eq!(parsed_facts(&distribution::DISTRIBUTION, &[("os-release", release), other], paths), expected);
    }
}

#[test]
fn date_and_time_use_the_time_zone_of_the_host() {
    let paths = "date_time.date date_time.time date_time.weekday_number date_time.iso8601_micro";
    let facts = |date| parsed_facts(&clock::DATE_TIME, &[("date", date)], paths);
    assert_eq!(facts("86400 -0330 NST 000123456"), "1970-01-01|20:30:00|4|1970-01-02T00:00:00.000123Z");
    assert_eq!(facts("86400 +0545 +0545 %N"), "1970-01-02|05:45:00|5|1970-01-02T00:00:00.000000Z");
}

#[test]
fn the_default_address_is_the_source_of_the_default_route() {
    let sections = [
        ("links", "2: br-lan@if9: <BROADCAST,UP> mtu 1400 state UP\\    link/ether 02:00:00:00:00:01 brd ff:ff"),
        (
            "addresses",
            "2: br-lan inet 10.0.0.5/24 brd 10.0.0.255 scope global\n2: br-lan inet 10.0.0.6/26 scope global",
        ),
        ("ipv4-routes", "default via 10.0.0.1 dev br-lan src 10.0.0.6\n10.0.0.0/24 dev br-lan"),
    ];
    let paths =
        "default_ipv4.address default_ipv4.netmask default_ipv4.gateway br_lan.ipv4.address br_lan.mtu default_ipv6";
    assert_eq!(parsed_facts(&network::NETWORK, &sections, paths), "10.0.0.6|255.255.255.192|10.0.0.1|10.0.0.5|1400|{}");
}

#[test]
fn processors_are_counted_with_and_without_sockets() {
    let paths = "processor_count processor_cores processor_threads_per_core processor_vcpus";
    let counts = |processor: &str| parsed_facts(&hardware::HARDWARE, &[("/proc/cpuinfo", &processor.repeat(4))], paths);
    assert_eq!(counts("processor\t: 0\nphysical id\t: 0\nsiblings\t: 4\ncpu cores\t: 2\n\n"), "1|2|2|4");
    assert_eq!(counts("processor\t: 0\nBogoMIPS\t: 50.00\n\n"), "4|1|1|4");
}

#[test]
fn a_mount_that_did_not_answer_has_no_sizes() {
    let mounts = "/dev/a /my\\040disk ext4 rw 0 0 512 4096 10 4 8 2\nnas:/b /b nfs ro 0 0 ";
    let listed = parsed_facts(&mounts::MOUNTS, &[("mounts", mounts), ("uuids", "/dev/a   12-34")], "mounts");
    assert!(listed.contains("'/my disk'") && listed.contains("'12-34', 'size_total': 5120"), "{listed}");
    assert!(listed.ends_with("'uuid': 'N/A'}]"), "{listed}");
}

#[test]
fn a_disk_has_its_partitions_and_their_links() {
    let sections = [
        ("disks", "sda/size:4194304\nsda/queue/scheduler:none [bfq]\nsda/sda1/start:2048\nsda/sda1/size:3072"),
        ("disk-links", "'by-uuid/12-34' -> '../../sda1'"),
    ];
    let paths = "devices.sda.size devices.sda.scheduler_mode devices.sda.partitions.sda1.size \
        devices.sda.partitions.sda1.uuid devices.sda.links.uuids device_links.uuids";
    assert_eq!(parsed_facts(&devices::DEVICES, &sections, paths), "2.00 GB|bfq|1.50 MB|12-34|[]|{'sda1': ['12-34']}");
}

#[test]
fn a_broken_local_fact_does_not_affect_the_others() {
    let sections = [
        ("fact/a.fact", "[Rack]\nRow = 4"),
        ("fact/b.fact", "{oops"),
        ("fact/c.fact", "1"),
        ("failed-fact/c.fact", ""),
    ];
    assert_eq!(
        parsed_facts(&local::LOCAL, &sections, "local.a.Rack.row local.b local.c"),
        "4|the local fact `b.fact` is neither JSON nor INI|the local fact `c.fact` cannot be read, or its program failed"
    );
}

#[test]
fn subsets_include_and_exclude_collectors() {
    let chosen = |subsets: &str| {
        let collectors = subsets::select_collectors(&subsets.split(',').map(String::from).collect_vec())?;
        let watched = ["platform", "user", "hardware", "network"].into_iter();
        Ok::<_, Error>(watched.filter(|name| collectors.iter().any(|collector| collector.has_name(name))).join(" "))
    };
    assert_eq!(chosen("all,!hardware").unwrap(), "platform user network");
    assert_eq!(chosen("!all").unwrap(), "platform user");
    assert_eq!(chosen("!all,!min,default_ipv4").unwrap(), "platform network");
    assert!(chosen("ohai").unwrap_err().message.contains("does not gather the subset `ohai`"));
}

#[test]
fn a_container_has_the_type_that_ansible_gives_it() {
    let docker = ("/.dockerenv", "");
    for (sections, expected) in [
        (&[("container", "container=docker"), docker][..], "container|['container', 'docker']"),
        (&[("container", "container=oci")], "container|['container']"),
        (&[("container", "container=podman")], "podman|['podman', 'container']"),
        (&[("/run/systemd/container", "wsl"), docker], "wsl|['wsl', 'docker', 'container']"),
        (&[("/proc/1/cgroup", "0::/system.slice/docker-ab12.scope")], "docker|['docker', 'container']"),
        (&[("/proc/1/cgroup", "0::/system.slice/containerd.service/x")], "containerd|['containerd', 'container']"),
    ] {
        assert_eq!(
            parsed_facts(&virtualization::VIRTUAL, sections, "virtualization_type virtualization_tech_guest"),
            expected
        );
    }
}

#[test]
fn volumes_the_chassis_and_python_are_described() {
    let sections = [("vgs", "  vg0,19.00,4.50,2,1"), ("lvs", "  root,12.50,vg0"), ("pvs", "  /dev/sdb,1.00,1.00,")];
    let paths = "lvm.vgs.vg0.free_g lvm.vgs.vg0.num_lvs lvm.lvs.root.vg lvm.pvs./dev/sdb.vg";
    assert_eq!(parsed_facts(&lvm::LVM, &sections, paths), "4.50|2|vg0|");
    assert_eq!(parsed_facts(&lvm::LVM, &[], "lvm"), "N/A");
    assert_eq!(
        parsed_facts(&hardware::HARDWARE, &[("labels", "chassis_type:23")], "form_factor"),
        "Rack Mount Chassis"
    );
    let python = [("python", "/usr/bin/python3\nPython 3.14.0rc2")];
    let facts = parsed_facts(&platform::PYTHON, &python, "python_version python.version_info");
    assert_eq!(facts, "3.14.0rc2|[3, 14, 0, 'candidate', 2]");
}
