# The request loop that runs in each shell on a host.
#
# A request is one line that calls rb_run or rb_supervise with a marker, the size of the input that follows, and a
# script. Both output streams then carry the script's output, "MARKER CODE" when the script has exited, and "MARKER
# end".
rb_nl='
'
# Without `head`, a script's input would be read as requests, so the user's PATH must not hide these programs.
rb_find() { PATH=$PATH:/usr/bin:/bin && command -v "$1"; }
rb_setsid=$(rb_find setsid) rb_head=$(rb_find head) rb_cat=$(rb_find cat)

rb_mark() {
  echo "$1 $2"
  echo "$1 $2" >&2
}

# Discards the rest of an input whose whole size is $1. For a small input, `read` is quicker than starting a program.
rb_drain() {
  if [ "$1" -gt 65536 ]; then "$rb_cat" >/dev/null; else while read -r rb_left; do :; done; fi
}

rb_run() {
  if [ "$2" = 0 ]; then
    (eval "set --; $3") </dev/null
  else
    "$rb_head" -c "$2" | {
      (eval "set --; $3")
      rb_code=$?
      rb_drain "$2"
      exit "$rb_code"
    }
  fi
  rb_mark "$1" "$?$rb_nl$1 end"
}

# The script's output passes through dedicated pipes, so "end" is printed only when no process is left that could write
# to them.
rb_supervise() {
  {
    {
      { rb_start "$2" "$3" 8>&1 2>&1 | rb_watch "$1" 2>/dev/null; } 6>&1 | "$rb_cat" >&4
    } 7>&1 | "$rb_cat" >&2
  } 3<&0 4>&1
  rb_mark "$1" end
}

# Starts the script, and reports events to rb_watch on descriptor 8. The script's code is passed in the environment,
# where other users cannot see it.
rb_start() {
  if [ "$1" = 0 ]; then
    echo fed
    rb_launch "$@" </dev/null
  else
    { "$rb_head" -c "$1"; echo fed >&8; } | rb_launch "$@"
  fi
}

rb_launch() {
  (
    export rb_script="$2"
    exec $rb_setsid /bin/sh -c 'echo "pid $$" >&8; exec 8>&-; eval "unset rb_script; $rb_script"' \
      >&6 2>&7 3<&- 4>&- 6>&- 7>&-
  )
  rb_code=$?
  rb_drain "$1"
  echo "code $rb_code"
}

# Waits for the script, and kills it if runbook disconnects. runbook sends nothing while a script runs, so a read from
# descriptor 3 returns only when the connection has closed.
rb_watch() {
  rb_pid= rb_fed= rb_guard= rb_signalled=
  while read -r rb_event rb_value; do
    case $rb_event in
      pid) rb_pid=$rb_value ;;
      fed) rb_fed=yes ;;
      code) break ;;
      # Only the shell's message, such as "Terminated", distinguishes a signal from an exit code above 128.
      *) rb_signalled=yes ;;
    esac
    if [ "$rb_pid" ] && [ "$rb_fed" ] && [ -z "$rb_guard" ]; then
      {
        read -r rb_event <&3
        { rb_kill TERM; sleep 2; rb_kill KILL; } &
      } &
      rb_guard=$!
    fi
  done
  [ -z "$rb_guard" ] || kill -s KILL "$rb_guard"
  wait
  [ "$rb_signalled" ] && [ "$rb_value" -gt 128 ] && rb_value=$((128 - rb_value))
  rb_mark "$1" "$rb_value" >&6 2>&7
}

rb_kill() {
  kill "-$1" "${rb_setsid:+-}$rb_pid"
}

# Prints the machine's ids and the environment between two marks, which separate them from the login's own output and
# from the first reply. Then handles requests.
rb_serve() {
  rb_mark "$1" end
  rb_run "$1" 0 'read -r rb_left 2>/dev/null </etc/machine-id; printf "rb_machine_id=%s\0" "$rb_left"
    for rb_file in random/boot_id hostname; do
      read -r rb_left 2>/dev/null </proc/sys/kernel/$rb_file && rb_instance="$rb_instance $rb_left"
    done; printf "rb_instance=%s\0" "$rb_instance"
    env -0 2>/dev/null || env | tr "\n" "\0"'
  # The umask and the user do not change while the shell lives, and every run of probe.sh needs both.
  rb_umask=$(umask) rb_id=$(LC_ALL=C PATH="$PATH:/usr/bin:/bin" exec id 2>/dev/null </dev/null)
  while IFS= read -r rb_request; do eval "$rb_request"; done
}
