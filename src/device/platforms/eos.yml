# The command line of Arista EOS. `platform.rs` says what each field means.
prompt: '^(?<name>[\w.:/@+-]+)(?:\((?:s[12]|vrf:[\w.-]+)\))*(?<mode>\(.+?\))?(?<level>[>#]) ?'
renames: '^\s*((no |default )?hostn|conf\S* (re|ch\S* re|s\S* \S+ )|copy .* ru|rollback )'
log_message: '^(\w{3} +\d+ [\d:]+|\d{4}-\S+) \S+ [\w-]+: (\d+: )?%[A-Z0-9_]+-[0-7]-[A-Z0-9_]+:'
pager: '^ *--More-- *$'
terminal: [terminal length 0, terminal width 512]
enable: {enter: enable, leave: disable, question: '(?i)(pass ?(word|code|phrase)|secret|token|response)[^:]*: *$'}
errors:
  - '(?i)^% ?(invalid|incomplete|ambiguous|unavailable|unrecognized|bad |error|access denied|authorization denied|failed|cannot|this is an unconverted)'
  - 'Maximum number of pending sessions has been reached|^% ?Unable to run this command'
  - '(?i)invalid input|(incomplete|ambiguous) command|connection timed out|. not found'
  - '% ?(Error|Bad secret)|returned error code|^% (Subnet \S+ overlaps|Prefix length must|More than \d+ OSPF instance)'
empty_results: 'not found in current VLAN database'
configuration_errors: ['^%']
duplicate: '^% ?(Error: )?Duplicate sequence number'
notices: '(?i)^% ?(warning|note|info|access vlan does not exist)'
reads: '(?i)^sh(ow?)? '
redirects: '\s>|;|\| *(redirect|append|tee|email|xargs|bash|sh|sudo)\b'
running: show running-config
running_with_defaults: show running-config all
startup: show startup-config
push: {enter: 'configure session {name}', commit: commit, abort: abort, diff: show session-config diffs}
push_without_session: {enter: configure terminal}
end: end
save: {line: copy running-config startup-config}
saved: 'Copy completed successfully'
checkpoint:
  make: {line: 'configure checkpoint save {name}'}
  restore: {line: 'configure checkpoint restore {name}'}
  delete: {line: 'delete checkpoint:{name}'}
timer:
  push: {enter: 'configure session {name}', commit: 'commit timer {clock}', abort: abort}
  confirm: configure session {name} commit
  revert: configure session {name} abort
  lacking: configuration sessions with `commit timer`
  pending: {command: show configuration sessions detail, shows: 'pendingCommitTimer|with pending commit timer'}
