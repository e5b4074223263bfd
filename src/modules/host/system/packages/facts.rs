//! `package_facts`.

use std::collections::BTreeMap;

use crate::contract::{Args, Context, Outcome, Param, ParamKind, Query, Spec};
use crate::map;
use crate::modules::host::system::manager::unsupported;
use crate::modules::host::system::reading::Reading;
use crate::modules::host::target::{Host, Reader};
use crate::shell::Script;
use crate::value::{Error, Map, Result, Value};

/// An installed version has the origin and the section of the first list that offers it.
const LIST: &str = r#"for manager; do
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

pub struct PackageFacts;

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
    type Target = Host;

    async fn observe(args: &Args, context: &Context, host: &Reader) -> Result<Outcome> {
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
        let list =
            Script::new(LIST).with_var("strategy", args.required_text("strategy")).args(managers.iter().copied());
        let packages = packages(&Reading::take(host, context, list).await?);
        match packages.is_empty() {
            true if args.texts("manager") == ["auto"] => Err(unsupported("this host's package manager")),
            true => Err(Error::new("the host has none of these package managers").at(args.location("manager"))),
            false => Ok(map! { "ansible_facts" => map! { "packages" => packages } }.into()),
        }
    }
}

pub(super) fn packages(seen: &Reading) -> Map {
    let rows = |part| seen.whole(part).lines().map(|line| line.split('\t').collect::<Vec<_>>());
    let origins = seen.text("origins").lines().rev().filter_map(|line| line.split_once('\t'));
    let origins: BTreeMap<_, _> = origins.collect();
    let debs = rows("apt").filter_map(|row| match row[..] {
        ["not-installed" | "config-files", ..] => None,
        [_, name, version, arch, category] => {
            let listed = origins.get(&*format!("{name} {version}")).and_then(|listed| listed.split_once('\t'));
            let (category, origin) = listed.unwrap_or((category, ""));
            let more = map! { "arch" => arch, "category" => category, "origin" => origin };
            Some((name, version, "apt", more))
        }
        _ => None,
    });
    let rpms = rows("rpm").filter_map(|row| {
        let [name, version, release, epoch, arch] = row[..] else { return None };
        let arch = Some(arch).filter(|arch| *arch != "(none)");
        Some((
            name,
            version,
            "rpm",
            map! { "release" => release, "epoch" => epoch.parse::<u32>().ok(), "arch" => arch },
        ))
    });
    let apks = seen.text("apk").lines().filter_map(|line| {
        let (rest, release) = line.rsplit_once('-')?;
        let (name, version) = rest.rsplit_once('-')?;
        Some((name, version, "apk", map! { "release" => release }))
    });
    let mut all = BTreeMap::<_, Vec<Value>>::new();
    for (name, version, source, more) in debs.chain(rpms).chain(apks) {
        let mut package = map! { "name" => name, "version" => version };
        package.overlay(&more);
        package.insert("source", source);
        all.entry(name).or_default().push(package.into());
    }
    all.into_iter().collect()
}
