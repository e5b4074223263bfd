# Prints the content at `$url`. Certificates are checked unless `$insecure` is set.
download() {
  if command -v curl >/dev/null; then
    curl -q -gfsSL --connect-timeout 30 --speed-limit 1 --speed-time 60 ${insecure:+-k} --url "$url" || return 1
  elif command -v wget >/dev/null; then
    # BusyBox's `wget` may accept any certificate, so a verified HTTPS download needs GNU's.
    case $insecure/$url in /[Hh][Tt][Tt][Pp][Ss]:*) wget --version >/dev/null 2>&1 || lacking "curl or GNU's wget" ;; esac
    wget -q -T 60 ${insecure:+--no-check-certificate} -O - -- "$url" || { echo 'wget cannot get the URL' >&2; return 1; }
  else
    lacking 'curl or wget'
  fi
}

# Exits with the code that tells runbook that the host lacks a program.
lacking() {
  echo "the host needs $1 for this" >&2
  exit 127
}
