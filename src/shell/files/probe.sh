# Describes paths for probe.rs. The output consists of records: a tag and a value, each terminated by a NUL. `$format`
# is the format for `stat`. `$roams` is set if the script may change its working directory, and `$labels` if it
# is to read SELinux labels.
unset CDPATH QUOTING_STYLE
stats= digests= nl='
'

# Prints one record.
say() { printf '%s\0%s\0' "$1" "$2"; }

# Prints one record whose value is the output of a command. Arguments: TAG COMMAND...
from() {
  printf '%s\0' "$1"
  shift
  "$@" || exit
  printf '\0'
}

# Prints an entry of `passwd` or `group`. Arguments: DATABASE NAME
entry() {
  getent "$1" "$2" 2>/dev/null || while IFS= read -r line; do
    case $line in "$2":*) printf '%s\n' "$line" ;; esac
  done <"/etc/$1"
}

# A script that prints the targets of links, and the content or checksum of files, in a listed directory. `find` runs it
# in a new shell.
details='for path; do
  printf "inside\0%s\0" "$path"
  if [ -h "$path" ] && { [ -z "$through" ] || [ ! -e "$path" ]; }; then
    printf "link\0"; readlink "$path"
  elif [ ! -r "$path" ]; then
    continue
  elif [ "$limit" ]; then
    printf "data\0"; base64 <"$path"
  else
    printf "sha1\0"; sha1sum <"$path"
  fi || exit
  printf "\0"
done'

list() (
  cd -P "$path" || exit
  export limit through
  # BusyBox never runs an `-exec ... +` that is inside parentheses.
  from listing find $through . -mindepth 1 -maxdepth "$depth" \
    -type l -exec stat -c "$format/%n//" {} + -o -exec stat $through -c "$format/%n//" {} +
  set -- -type l
  [ -z "$sums" ] || set -- "$@" -o -type f
  [ -z "$limit" ] || set -- -type l -o -type f -size "-$((limit + 1))c"
  find $through . -mindepth 1 -maxdepth "$depth" \( "$@" \) -exec sh -c "$details" sh {} +
)

search() (
  from now date +%s
  printf 'listing\0'
  cd -P "$path" 2>/dev/null || { printf '\0closed\0.\0'; exit; }
  find $through . -mindepth 1 -maxdepth "$depth" -exec stat -c "$format/%n//" {} + 2>/dev/null && printf '\0' && exit
  printf '\0'
  find $through . -maxdepth "$((depth - 1))" -type d -exec sh -c 'for path; do
    [ -r "$path" ] && [ -x "$path" ] || printf "closed\0%s\0" "$path"
  done' sh {} + 2>/dev/null || :
)

# `stat_together` and `sum_together` read many paths ahead with one process. `take_stat` and `take_sum` use the next
# line of that output if it is for `$path`, and otherwise run the program themselves.
stat_together() { stats=$(stat -c "%n//$format" "$@" 2>/dev/null)$nl; }

sum_together() {
  for path; do
    shift
    [ -h "$path" ] || [ ! -f "$path" ] || set -- "$@" "$path"
  done
  [ $# = 0 ] || digests=$(sha1sum "$@" 2>/dev/null)$nl
}

take_stat() {
  found=${stats%%"$nl"*}
  case $found in
    "$path//"*) found=${found#"$path//"} stats=${stats#*"$nl"} ;;
    *) found=$(stat -c "$format" "$path") ;;
  esac
}

take_sum() {
  sum=${digests%%"$nl"*}
  case ${sum#*  } in
    "$path") sum="${sum%% *}  -" digests=${digests#*"$nl"} ;;
    *) sum=$(sha1sum <"$path") ;;
  esac
}

contents() {
  [ -r "$path" ] || return 0
  sum=
  if [ "$sums" ]; then
    take_sum || exit
    say sha1 "$sum"
  fi
  if [ "$limit" ] && [ "${found%%/*}" -le "$limit" ] && [ "$sum" != "$known  -" ]; then
    from data base64 <"$path"
  fi
}

# Prints the nearest existing directory above `$path`, and the rest of the path. Fails if the user may not enter that
# directory.
locate() {
  folder=${path%/*} rest=${path##*/}
  until [ -d "$folder/" ] || [ "$folder" = . ]; do
    rest=${folder##*/}/$rest folder=${folder%/*}
  done
  printf '%s\0' spot '' rest "$rest"
  case $rest in */*) if [ -e "$folder/${rest%%/*}" ] || [ -h "$folder/${rest%%/*}" ]; then say blocked; fi ;; esac
  if [ -g "$folder/" ]; then from inherited stat -c %g/%G "$folder/"; fi
  if [ "$labels" ]; then
    if [ -d "$path" ]; then mounted=$path; else mounted=$folder/; fi
    say filesystem "$(stat -f -c %T "$mounted" 2>/dev/null)"
  fi
  if [ "$roams" ]; then enter; else (enter); fi
}

enter() { cd -P "$folder/" 2>/dev/null && say anchor "$PWD"; }

# Handles one request. Arguments: PATH SUMS LIMIT KNOWN DEPTH THROUGH HOPS LISTER
look() {
  path=$1 sums=$2 limit=$3 known=$4 depth=$5 through=$6 hops=$7 lister=$8
  say look
  while :; do
    case $path in /*) ;; *) path=./$path ;; esac
    while [ "$path" != / ] && [ "$path" != "${path%/}" ]; do path=${path%/}; done
    locate && { [ -h "$path" ] || [ -e "$path" ]; } || return 0
    take_stat || exit
    say stat "$found"
    [ -h "$path" ] || break
    target=$(readlink "$path" && echo .) || exit
    say link "${target%.}"
    [ "$hops" -gt 0 ] || return 0
    hops=$((hops - 1)) target=${target%?.}
    case $target in /*) path=$target ;; *) path=${path%/*}/$target ;; esac
  done
  if [ -f "$path" ]; then
    contents
  elif [ -d "$path" ] && [ "$depth" != 0 ]; then
    "$lister" || exit
  fi
}

look_nowhere() {
  say look
  say spot
  say anchor /
}

look_in_home() {
  home=${account%:*} rest=$1
  home=${home##*:}
  shift
  case $home in /*) look "${home%/}/$rest" "$@" && say asked "${home%/}/$rest" ;; *) look_nowhere ;; esac
}

if [ "$labels" ] && [ -e /sys/fs/selinux/enforce ]; then format="$format %C"; else labels=; fi
account=
[ -z "$user" ] || account=$(entry passwd "$user")
printf '%s\0' umask "${rb_umask:-$(umask)}" id "${rb_id:-$(id)}" account "$account" unsafe "$ANSIBLE_UNSAFE_WRITES"
[ -z "$user" ] || [ "$account" ] || say user "$(id -u -- "$user" 2>/dev/null)"
[ -z "$group" ] || say group "$(entry group "$group")"
