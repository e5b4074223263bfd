# The command line of Cisco NX-OS. `platform.rs` says what each field means.
prompt: '^(?<name>[\w.:/@+-]+)(?:\(maint-mode\))?(?<mode>\(.+?\))?(?<level>[>#]) ?'
renames: '^\s*((no )?(hostn|switchn)|conf\S* re|copy .* ru|rollback )'
log_message: '^\d{4} \w{3} +\d+ [\d:.]+ \S+ (%\$ VDC-\d+ %\$ )?%[A-Z0-9_-]+-[0-7]-[A-Z0-9_]+:'
pager: '^ *--More-- *$'
terminal: [terminal length 0, terminal width 511]
enable: {enter: enable, leave: disable, question: '(?i)password: *$'}
errors:
  - '(?i)^% ?(invalid|incomplete|ambiguous|unknown command|permission denied|bad |error|failed)'
  - '(?i)^(error\b|syntax error|invalid (range|interface|command|input|value)|permission denied|no such file)'
  - '(?i)^(failed\. err|(commit )?verification failed|failed to commit|configure replace failed)'
  - '^(Configuration locked|Config mode cannot be entered)'
  - '^% \w|% ?(Error|Bad secret)|returned error code'
  - '(?i)invalid input|(incomplete|ambiguous|unknown) command|connection timed out|. not found|syntax error'
  - '(?i)user not present|invalid .*at .\^. marker|^(cannot apply|duplicate sequence number|failed:|baud rate of console)'
configuration_errors:
  - '(?i)free entries are not available|tcam (region is not configured|resource exhausted|allocation fail)'
  - '(?i)^%.*\b(not (permitted|allowed|supported)|can ?not|overlaps with|duplicate|already)\b'
  - '(?i)^(cannot |bgp (instance )?is already running|this sequence number already)'
  - '(?i)^(% ?(fail|abort)|command failed|password strength check:)'
duplicate: '(?i)^(% ?|error: )?(duplicate sequence number|this sequence number already)'
notices: '(?i)^%? ?(warning|note|info)'
reads: '(?i)^sh(ow?)? '
redirects: '\s>|;|\| *(email|vsh|source)\b'
running: show running-config
running_with_defaults: show running-config all
system_defaults: show running-config all | include "system default switchport"
startup: show startup-config
push: {enter: configure terminal}
replacement_file: {show: show file, replace: config replace}
end: end
save: {line: copy running-config startup-config}
saved: 'Copy complete'
checkpoint:
  make: {line: 'checkpoint {name}', done: 'Done'}
  restore: {line: 'rollback running-config checkpoint {name}', done: 'Rollback completed successfully'}
  delete: {line: 'no checkpoint {name}'}
timer:
  push: {enter: configure dual-stage, commit: 'commit confirmed {seconds}', abort: abort}
  confirm: commit
  in_session: true
  needs: [version 1]
  lacking: two-stage commit (`configure dual-stage`), which came with NX-OS 10
