# Unpacks an archive in the private directory `$work`. The output consists of records, as described in probe.sh.
unset CDPATH QUOTING_STYLE TAR_OPTIONS UNZIP UNZIPOPT ZIPINFO
work=
trap '[ -z "$work" ] || clear_work' EXIT
trap 'exit 1' HUP INT PIPE TERM XFSZ

clear_work() {
  cd / && { rm -rf "$work" 2>/dev/null || { chmod -R u+rwx "$work" && rm -rf "$work"; }; }
}

# Creates `$work` in the first of the given directories that allows it, and gets the archive from `$url`, from `$file`
# or from standard input.
stage() {
  for folder; do
    [ "$folder" ] && work=$(mktemp -d "$folder/.runbook-XXXXXXXX" 2>/dev/null) && break
  done
  [ "$work" ] || { echo 'there is no directory to unpack it in' >&2; exit 1; }
  cd -P "$work" && work=$PWD && : >start && mkdir tree || exit
  if [ "$url" ]; then download >archive; elif [ -z "$file" ]; then cat >archive; fi || exit
  file=${file:-$work/archive}
  magic=$(od -An -tx1 -N4 <"$file") || exit
  # BusyBox's `tar` does not always recognise the compression.
  handler=TarArchive compression=
  case $magic in
    ' 50 4b 0'[35]' 0'[46]) handler=ZipArchive ;;
    ' 1f 8b'*) handler=TgzArchive compression=-z ;;
    ' 42 5a 68 3'?) compression=-j ;;
    ' fd 37 7a 58') compression=-J ;;
  esac
}

# In the C locale, `unzip` escapes names that are not ASCII. Its exit code 1 is only a warning.
run_unzip() {
  command -v unzip >/dev/null || lacking unzip
  LC_ALL=C.UTF-8 unzip "$@" </dev/null || { [ $? = 1 ] && unzip -v >/dev/null 2>&1; }
}

# Unpacks a tar archive. The arguments are passed to `tar`.
untar() { [ "$handler" = ZipArchive ] || tar -x $compression -f "$file" -C tree "$@" >&2 </dev/null || exit; }

# Unpacks a zip archive. The arguments are passed to `unzip`, and must include `"$file"`.
unzip_all() { [ "$handler" != ZipArchive ] || (cd tree && run_unzip -qo "$@" >&2) || exit; }

list_tar() {
  [ "$handler" != ZipArchive ] || return 0
  case $(tar --version 2>/dev/null) in *GNU*) set -- --show-transformed-names --quoting-style=literal "$@" ;; esac
  printf 'names\0%s\0' "$(tar -t $compression -f "$file" "$@" 2>/dev/null)"
}

list_zip() {
  [ "$handler" = ZipArchive ] || return 0
  printf 'names\0%s\0' "$(run_unzip -Z1 "$file" "$@" 2>/dev/null || { cd tree && find . -mindepth 1 | cut -c3-; })"
}

# Scripts that print the checksums of files and the targets of links. `find` runs them in new shells, with paths as
# arguments.
sums='printf "files\0"; printf "%s//" "$@"; printf "\0sums\0"; sha1sum "$@" 2>/dev/null; printf "\0"'
links='for path; do printf "link\0%s//" "$path"; readlink "$path"; printf "\0"; done'

# Describes the unpacked tree, and then what `$dest` has at the same paths.
compare() {
  printf 'handler\0%s\0sha1\0%s\0start\0%s\0' "$handler" "$(sha1sum <"$file")" "$(stat -c "$format" start)"
  printf 'root\0%s\0listing\0' "$(stat -c "$format" tree)"
  cd tree && find . -mindepth 1 -exec stat -c "$format/%n//" {} + || exit
  printf '\0'
  chmod -R u+rX . && find . -type f -exec sh -c "$sums" sh {} + && find . -type l -exec sh -c "$links" sh {} + || exit
  printf 'dest\0\0'
  [ -d "$dest" ] || return 0
  # The outer `find` would replace the `{}` of the inner ones, so the braces are passed in a variable.
  export dest format label sums links braces='{}'
  find . -mindepth 1 -exec sh -c 'cd "$dest" || exit
    printf "listing\0"; stat -c "$format$label/%n//" "$@" 2>/dev/null; printf "\0"
    find "$@" -prune -type f -exec sh -c "$sums" sh "$braces" + 2>/dev/null
    find "$@" -prune -type l -exec sh -c "$links" sh "$braces" + 2>/dev/null
    for path; do
      if [ -h "$path" ] && [ -d "$path" ]; then printf "through\0%s\0" "$path"; fi
    done' sh {} + || exit
}

is_as_planned() {
  [ "$(sha1sum <"$file")" = "$sha1  -" ] || { echo 'the archive changed or was cut short on its way' >&2; exit 1; }
}

# Moves the given members into `$dest`, each with one rename.
move_in() {
  find tree -type d ! -perm -700 -exec chmod u+rwx {} \; || exit
  for member; do
    draft=$work/tree/$member path=$dest/$member
    if [ -d "$draft" ] && [ ! -h "$draft" ] && [ ! -d "$path" ]; then rm -f "$path"; fi
    put || { draft=; exit 1; }
  done
  clear_work && work=
}
