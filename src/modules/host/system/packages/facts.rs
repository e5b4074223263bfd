//! The `package_facts` module.

use std::collections::BTreeMap;

use crate::contract::{Args, Context, Outcome, Param, ParamKind, Query, Spec};
use crate::map;
use crate::modules::host::system::manager::unsupported;
use crate::modules::host::system::snapshot::SystemSnapshot;
use crate::modules::host::target::{HostReader, HostTarget};
use crate::shell::Script;
use crate::value::{Error, Map, Result, Value};

/// Lists the installed packages of each manager in `"$@"`. For apt, an installed version gets the origin and the
/// section of the first package list that offers it.
const LIST_SCRIPT: &str = r#"for manager; do
  case $manager in
    apt) found=$(dpkg-query -W -f '${db:Status-Status}\t${Package}\t${Version}\t${Architecture}\t${Section}\n') ;;
    rpm) found=$(rpm -qa --qf '%{NAME}\t%{VERSION}\t%{RELEASE}\t%{EPOCH}\t%{ARCH}\n') ;;
    apk) found=$(apk info -v) ;;
  esac 2>/dev/null
  [ "$found" ] || continue
  part "$manager"; printf '%s\n' "$found"
  if [ "$manager" = apt ]; then
    part origins
    apt-get indextargets --format '$(FILENAME) $(ORIGIN)' 'Created-By: Packages' 2>/dev/null | while read -r file origin; do
      case $origin in '$('*) continue ;; esac
      /usr/lib/apt/apt-helper cat-file "$file" | grep -E '^(Package|Version|Section): ' | origin=$origin awk '
        BEGIN { while (("dpkg-query -W -f \047${Package} ${Version}\\n\047" | getline line) > 0) installed[line] }
        $1 == "Package:" { name = $2; next }
        $1 == "Version:" { version = $2; next }
        (name " " version) in installed { print name " " version "\t" $2 "\t" ENVIRON["origin"] }'
    done 2>/dev/null
  fi
  [ "$strategy" = all ] || break
done"#;

pub(crate) struct PackageFacts;

impl Query for PackageFacts {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.package_facts"],
        summary: "Lists the installed packages as the fact `packages`.",
        params: &[&[
            Param::new("manager", ParamKind::List(&ParamKind::Text), "Which to ask: `apt`, `rpm` or `apk`.")
                .default("auto"),
            Param::new(
                "strategy",
                ParamKind::Choice(&["first", "all"]),
                "Whether to stop at the first that has packages.",
            )
            .default("first"),
        ]],
        returns: &[("ansible_facts", "`packages`: a list of the installed versions, by name.")],
        ..Spec::BASE
    };
    type Target = HostTarget;

    async fn observe(args: &Args, context: &Context, host: &HostReader) -> Result<Outcome> {
        let mut managers = indexmap::IndexSet::<&str>::new();
        for name in args.texts("manager") {
            managers.extend(match name.to_lowercase().as_str() {
                "auto" => &["apt", "rpm", "apk"][..],
                "apt" => &["apt"],
                "apk" => &["apk"],
                "rpm" | "dnf" | "dnf5" | "yum" | "zypper" => &["rpm"],
                _ => return Err(unsupported(format!("the package manager `{name}`")).at(args.location("manager"))),
            });
        }
        let list = Script::new(LIST_SCRIPT)
            .with_var("strategy", args.required_text("strategy"))
            .args(managers.iter().copied());
        let packages = parse_packages(&SystemSnapshot::take(host, context, list).await?);
        if !packages.is_empty() {
            Ok(map! { "ansible_facts" => map! { "packages" => packages } }.into())
        } else if args.texts("manager") == ["auto"] {
            Err(unsupported("this host's package manager"))
        } else {
            Err(Error::new("the host has none of these package managers").at(args.location("manager")))
        }
    }
}

pub(super) fn parse_packages(snapshot: &SystemSnapshot) -> Map {
    let rows = |section| snapshot.raw_text(section).lines().map(|line| line.split('\t').collect::<Vec<_>>());
    let origins = snapshot.text("origins").lines().rev().filter_map(|line| line.split_once('\t'));
    let origins: BTreeMap<_, _> = origins.collect();
    let debs = rows("apt").filter_map(|row| match row[..] {
        ["not-installed" | "config-files", ..] => None,
        [_, name, version, arch, category] => {
            let listed = origins.get(&*format!("{name} {version}")).and_then(|listed| listed.split_once('\t'));
            let (category, origin) = listed.unwrap_or((category, ""));
            let details = map! { "arch" => arch, "category" => category, "origin" => origin };
            Some((name, version, "apt", details))
        }
        _ => None,
    });
    let rpms = rows("rpm").filter_map(|row| {
        let [name, version, release, epoch, arch] = row[..] else { return None };
        // Ansible gives every field as text, also one that the package lacks.
        let [epoch, arch] = [epoch, arch].map(|text| if text == "(none)" { "None" } else { text });
        Some((name, version, "rpm", map! { "release" => release, "epoch" => epoch, "arch" => arch }))
    });
    let apks = snapshot.text("apk").lines().filter_map(|line| {
        let (rest, release) = line.rsplit_once('-')?;
        let (name, version) = rest.rsplit_once('-')?;
        Some((name, version, "apk", map! { "release" => release }))
    });
    let mut by_name = BTreeMap::<_, Vec<Value>>::new();
    for (name, version, source, details) in debs.chain(rpms).chain(apks) {
        let mut package = map! { "name" => name, "version" => version };
        package.overlay(&details);
        package.insert("source", source);
        by_name.entry(name).or_default().push(package.into());
    }
    by_name.into_iter().collect()
}
