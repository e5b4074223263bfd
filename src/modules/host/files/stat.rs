//! The `stat` module.

use crate::contract::{Args, Context, Outcome, Param, ParamKind, Query, Spec};
use crate::map;
use crate::modules::host::target::{HostReader, HostTarget};
use crate::shell::Script;
use crate::shell::files::{self, FileNode, FileTime, StatEntry, StatRequest, UserOrGroup};
use crate::value::{Error, Map, Result, Value};

pub(super) struct Stat;

const ALGORITHMS: &[&str] = &["md5", "sha1", "sha224", "sha256", "sha384", "sha512"];

pub(super) const CHECKSUM_ALGORITHM_PARAM: Param =
    Param::new("checksum_algorithm", ParamKind::Choice(ALGORITHMS), "The checksum's algorithm.")
        .aliases(&["checksum", "checksum_algo"])
        .default("sha1");

/// Prints one line each for the access rights, the checksum, the MIME type and the `lsattr` flags. `$flag` is `-L` if a
/// link is to be followed.
const EXTRAS_SCRIPT: &str = r#"case $path in /*) ;; *) path=./$path ;; esac
[ -e "$path" ] || [ -h "$path" ] || exit 0
if [ "$flag" ] || [ ! -h "$path" ]; then plain=yes; else plain=; fi
for access in r w x; do
  if [ "-$access" "$path" ] || [ -z "$plain" ]; then printf $access; fi
done
echo
sum=
if [ "$algorithm" ] && [ "$plain" ] && [ -f "$path" ] && [ -r "$path" ]; then sum=$("${algorithm}sum" <"$path") || exit; fi
echo "${sum%% *}"
printf '%s\n' "$([ -z "$mime" ] || file -b ${flag:--h} --mime-type --mime-encoding "$path" 2>/dev/null)"
[ -z "$attributes" ] || [ -z "$plain" ] || lsattr -vd "$path" 2>/dev/null || :"#;

/// What a plan cannot tell of a file that an earlier task would change.
const UNPREDICTABLE_FIELDS: &[&str] = &["atime", "mtime", "ctime", "inode", "dev", "nlink", "blocks", "block_size"];

/// The letters that `lsattr` prints, and their names in the result.
const LSATTR_FLAGS: &[(char, &str)] = &[
    ('A', "noatime"),
    ('a', "append"),
    ('c', "compressed"),
    ('C', "nocow"),
    ('d', "nodump"),
    ('D', "dirsync"),
    ('e', "extents"),
    ('E', "encrypted"),
    ('h', "blocksize"),
    ('i', "immutable"),
    ('I', "indexed"),
    ('j', "journalled"),
    ('N', "inline"),
    ('s', "zero"),
    ('S', "synchronous"),
    ('t', "notail"),
    ('T', "blockroot"),
    ('u', "undelete"),
];

impl Query for Stat {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.stat"],
        summary: "Describes what is at a path on a host.",
        params: &[&[
            Param::new("path", ParamKind::Text, "The path to look at.").aliases(&["dest", "name"]).required(),
            Param::new("follow", ParamKind::Bool, "Describe what a link leads to, not the link.").default("false"),
            Param::new("get_checksum", ParamKind::Bool, "Work out a file's checksum.").default("true"),
            CHECKSUM_ALGORITHM_PARAM,
            Param::new("get_mime", ParamKind::Bool, "Ask `file` for the media type and character set.")
                .aliases(&["mime", "mime_type", "mime-type"])
                .default("true"),
            Param::new("get_attributes", ParamKind::Bool, "Ask `lsattr` for the file system's flags.")
                .aliases(&["attr", "attributes"])
                .default("true"),
        ]],
        returns: &[("stat", "`exists`, and if it does its kind, mode, owner, size, times and checksum.")],
        ..Spec::BASE
    };
    type Target = HostTarget;

    async fn observe(args: &Args, context: &Context, host: &HostReader) -> Result<Outcome> {
        let path = args.required_text("path");
        let if_enabled = |option, word| if args.flag(option) { word } else { "" };
        let extras = Script::new(EXTRAS_SCRIPT)
            .with_var("path", host.expand(path).await?)
            .with_var("flag", if_enabled("follow", "-L"))
            .with_var("algorithm", if_enabled("get_checksum", args.required_text("checksum_algorithm")))
            .with_var("mime", if_enabled("get_mime", "yes"))
            .with_var("attributes", if_enabled("get_attributes", "yes"));
        // Under `--check`, as in Ansible, `stat` does not see simulated changes, because playbooks use it to guard tasks
        // that need the real file. A plan has to predict the real run instead.
        let files = host.files();
        let (mut stats, stdout) = files.stat_and_run(StatRequest::new(path), extras).await?;
        let is_simulated = |entry: &StatEntry| {
            [entry.unresolved(), entry.resolved()].iter().any(|state| files.is_simulated(&state.real_path))
        };
        let is_predicted = context.run.mode.is_plan() && is_simulated(&stats.entries[0]);
        if is_predicted {
            stats = files.stat(&[StatRequest::new(path).with_sha1()], None, None).await?;
        }
        let entry = &stats.entries[0];
        let path_state = if args.flag("follow") || path.ends_with('/') { entry.resolved() } else { entry.unresolved() };
        let Some(node) = &path_state.node else { return Ok(map! { "stat" => map! { "exists" => false } }.into()) };
        if args.flag("follow") && path_state.link_target().is_some() {
            return Err(Error::new(format!("the links at `{path}` lead in a circle")));
        }
        let mut stat = map! { "exists" => true };
        stat.overlay(&stat_fields(node));
        stat.overlay(
            &map! { "blocks" => node.blocks, "block_size" => node.block_size, "device_type" => node.special_device },
        );
        stat.insert("path", entry.unresolved().path.as_path());
        if let Some(target) = path_state.link_target() {
            stat.insert("lnk_target", target);
            stat.insert("lnk_source", entry.resolved().real_path.as_path());
        }
        if is_predicted {
            stat.retain(|field, _| !field.as_str().is_some_and(|field| UNPREDICTABLE_FIELDS.contains(&field)));
            let wants_sha1 = args.flag("get_checksum") && args.required_text("checksum_algorithm") == "sha1";
            stat.extend(node.sha1.as_ref().filter(|_| wants_sha1).map(|sha1| ("checksum".into(), sha1.into())));
        } else {
            add_extras(args, &stdout, &mut stat);
        }
        Ok(Outcome { is_incomplete: is_predicted, ..map! { "stat" => stat }.into() })
    }
}

/// The result fields that `stat` and `find` share.
pub(super) fn stat_fields(node: &FileNode) -> Map {
    let seconds = |moment: &FileTime| moment.seconds as f64 + f64::from(moment.nanoseconds) * 1e-9;
    let mut stat = map! {
        "mode" => format!("{:04o}", node.mode),
        "isdir" => node.kind == files::FileKind::Directory,
        "ischr" => node.kind == files::FileKind::CharacterDevice,
        "isblk" => node.kind == files::FileKind::BlockDevice,
        "isreg" => node.kind == files::FileKind::File,
        "isfifo" => node.kind == files::FileKind::Pipe,
        "islnk" => matches!(node.kind, files::FileKind::Link(_)),
        "issock" => node.kind == files::FileKind::Socket,
        "uid" => node.owner.id,
        "gid" => node.group.id,
        "size" => node.size,
        "inode" => node.inode,
        "dev" => node.device,
        "nlink" => node.links,
        "atime" => seconds(&node.accessed),
        "mtime" => seconds(&node.modified),
        "ctime" => seconds(&node.changed),
    };
    let bits = ["xoth", "woth", "roth", "xgrp", "wgrp", "rgrp", "xusr", "wusr", "rusr"].into_iter().zip(0..);
    for (name, bit) in bits.chain([("isgid", 10), ("isuid", 11)]) {
        stat.insert(name, node.mode >> bit & 1 == 1);
    }
    for (field, UserOrGroup { name, .. }) in [("pw_name", &node.owner), ("gr_name", &node.group)] {
        if name.parse::<u32>().is_err() {
            stat.insert(field, name);
        }
    }
    stat
}

fn add_extras(args: &Args, stdout: &str, stat: &mut Map) {
    let mut lines = stdout.lines();
    let [access, checksum, mime, attributes] = [(); 4].map(|()| lines.next().unwrap_or_default());
    for (name, letter) in [("readable", 'r'), ("writeable", 'w'), ("executable", 'x')] {
        stat.insert(name, access.contains(letter));
    }
    if !checksum.is_empty() {
        stat.insert("checksum", checksum);
    }
    if args.flag("get_mime") {
        let (media_type, charset) = mime.split_once("; charset=").unwrap_or(("unknown", "unknown"));
        stat.overlay(&map! { "mimetype" => media_type, "charset" => charset });
    }
    if args.flag("get_attributes") {
        let mut words = attributes.split_whitespace();
        stat.insert("version", words.next());
        let letters = words.next().unwrap_or_default().replace('-', "");
        let names =
            letters.chars().filter_map(|letter| LSATTR_FLAGS.iter().find(|flag| flag.0 == letter)).map(|flag| flag.1);
        stat.insert("attributes", names.collect::<Value>());
        stat.insert("attr_flags", letters);
    }
}
