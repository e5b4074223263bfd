# Each request is one line that calls rb_run or rb_supervise with a marker, the size of the input that follows, and a
# script. Both streams then carry the output, "MARKER CODE" when the script has exited, and "MARKER end".
rb_nl='
'
rb_setsid=$(command -v setsid)

rb_mark() {
  echo "$1 $2"
  echo "$1 $2" >&2
}

# Reads what is left of an input of that size. For a small one, `read` is quicker than starting a program.
rb_drain() {
  if [ "$1" -gt 65536 ]; then cat >/dev/null; else while read -r rb_left; do :; done; fi
}

rb_run() {
  if [ "$2" = 0 ]; then
    (eval "set --; $3") </dev/null
  else
    head -c "$2" | {
      (eval "set --; $3")
      rb_code=$?
      rb_drain "$2"
      exit "$rb_code"
    }
  fi
  rb_mark "$1" "$?$rb_nl$1 end"
}

# The output passes through pipes of its own, so "end" comes only when nothing is left that could write to them.
rb_supervise() {
  {
    {
      { rb_start "$2" "$3" 8>&1 2>&1 | rb_watch "$1" 2>/dev/null; } 6>&1 | cat >&4
    } 7>&1 | cat >&2
  } 3<&0 4>&1
  rb_mark "$1" end
}

# Reports events on 8. The script travels in the environment, where other users cannot see it.
rb_start() {
  if [ "$1" = 0 ]; then
    echo fed
    rb_launch "$@" </dev/null
  else
    { head -c "$1"; echo fed >&8; } | rb_launch "$@"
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

# Nothing is sent while a script runs, so a read from 3 returns only when the other side has gone.
rb_watch() {
  rb_pid= rb_fed= rb_guard= rb_signalled=
  while read -r rb_event rb_value; do
    case $rb_event in
      pid) rb_pid=$rb_value ;;
      fed) rb_fed=yes ;;
      code) break ;;
      # Only the shell's remark, such as "Terminated", tells a signal from an exit code above 128.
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

# The greeting holds the environment, between whatever the login printed and the first reply.
rb_serve() {
  rb_mark "$1" end
  rb_run "$1" 0 'env -0 2>/dev/null || env | tr "\n" "\0"'
  # Neither changes while the shell lives, and every look at a file needs both.
  rb_umask=$(umask) rb_id=$(LC_ALL=C PATH="$PATH:/usr/bin:/bin" exec id 2>/dev/null </dev/null)
  while IFS= read -r rb_request; do eval "$rb_request"; done
}
