# Functions that change files, for write.rs. Every path is absolute. The output consists of records, as described in
# probe.sh. `$draft` is the temporary file that will replace `$path`.
PATH=$PATH:/usr/bin:/bin:/usr/sbin:/sbin
draft= spare=
trap '[ -z "$draft$spare" ] || rm -f ${draft:+"$draft"} ${spare:+"$spare"}' EXIT
trap 'exit 1' HUP INT PIPE TERM XFSZ

# Sets `$owner`, `$mode`, `$accessed`, `$modified` and the parts of the SELinux label on the given paths. An empty
# variable is skipped.
give() {
  [ -z "$owner" ] || chown -h -- "$owner" "$@" || exit
  give_all_but_owner "$@"
}

give_all_but_owner() {
  [ -z "$mode" ] || chmod "$mode" "$@" || exit
  [ -z "$seuser$serole$setype$selevel" ] || chcon -h ${seuser:+-u "$seuser"} ${serole:+-r "$serole"} \
    ${setype:+-t "$setype"} ${selevel:+-l "$selevel"} "$@" || exit
  if [ "$accessed$modified" = nownow ]; then
    touch -ch "$@" || exit
  else
    stamp -a "$accessed" "$@"
    stamp -m "$modified" "$@"
  fi
}

stamp() {
  which=$1 time=$2
  shift 2
  case $time in
    '') ;;
    now) touch -ch "$which" "$@" ;;
    *) touch -ch "$which" -d "$time" "$@" ;;
  esac || exit
}

# Renames `$draft` to `$path`. If `$path` is a link to a directory, a plain `mv` would move the file into that
# directory.
put() {
  if [ -d "$path" ]; then
    mv -fT "$draft" "$path" 2>/dev/null || { rm -f "$path" && mv -f "$draft" "$path"; }
  else
    mv -f "$draft" "$path"
  fi && draft=
}

# Prints `$rb_text`, or else standard input. A failed `printf` is retried through `cat`, which reports why it failed.
content() {
  [ "$rb_text" ] || exec cat
  printf %s "$rb_text" 2>/dev/null || printf %s "$rb_text" | cat
}

# Writes the content to a private temporary file, and checks that all of it arrived.
receive() {
  draft=${path%/*}/$name
  if [ "$in_place" ] && [ ! -w "${path%/*}/" ]; then draft=${TMPDIR:-/tmp}/$name; fi
  (umask 077 && set -C && exec >"$draft" && content) || exit
  [ "$(sha1sum <"$draft")" = "$sha1  -" ] || { echo 'the content changed or was cut short on its way' >&2; exit 1; }
}

# Prints the attributes of `$1` for the task's result.
describe() {
  [ -e /sys/fs/selinux/enforce ] && found=$(stat -c "$format %C" "$1" 2>/dev/null) || found=$(stat -c "$format" "$1")
  printf 'stat\0%s\0' "$found"
}

# Runs the validation command. The arguments are its words, in which `%s` stands for the temporary file.
validate() {
  for word; do
    shift
    done=
    while :; do
      case $word in *%s*) done=$done${word%%"%s"*}$draft word=${word#*"%s"} ;; *) break ;; esac
    done
    set -- "$@" "$done$word"
  done
  said=$(exec "$@" </dev/null) || { printf 'refused\0%s\0said\0%s\0' "$?" "$said"; exit 1; }
}
