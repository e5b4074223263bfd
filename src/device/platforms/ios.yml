# The command line of Cisco IOS and IOS-XE. `platform.rs` says what each field means.
prompt: '^(?<name>[\w.:/@+-]+)(?<mode>\(.+?\))?(?<level>[>#]) ?'
renames: '^\s*((no )?hostn|conf\S* re|copy .* ru)'
log_message: '^(\d+: )?[*.]?([\w :.]+: )?%[A-Z0-9_]+-([A-Z0-9_]+-)?[0-7]-[A-Z0-9_]+:'
pager: '^ *--More-- *$'
terminal: [terminal length 0, terminal width 512]
enable: {enter: enable, leave: disable, question: '(?i)(pass ?(word|code|phrase)|secret|token|response)[^:]*: *$'}
errors:
  - '(?i)^% ?(invalid|incomplete|ambiguous|unknown command|unrecognized|bad |error|access denied|authorization failed|failed)'
  - '^(Command authorization failed|Command [Rr]ejected|ERROR:)'
  - '^%? ?(Configuration mode (is )?locked|Config mode cannot be entered)'
  - '^%(Turn config archive on|Rollback Confirmed Change is already)'
  - '(?i)invalid input|(incomplete|ambiguous) command|connection timed out|\berror:|bad mask|command rejected'
  - '% ?(Error|Bad secret)|. not found|returned error code|^% ?\S+ overlaps with'
  - '^%(You must disable VTP|SNMP agent not enabled| ?\w+: Error\b)'
# IOS also starts many notices with `%`, so a reply that is not listed here passes, and the read-back judges the line.
configuration_errors:
  - '(?i)^%.*\b(unable to|unsupported|incompatible|insufficient|too (many|long)|first\.?$)'
  - '(?i)^%.*\b(not (permitted|allowed|supported)|may not|can ?not|overlaps with|duplicate|inconsistent)\b'
  - '^%.*\b(is being used|already in use|is only allowed if|is linked to a VRF|routing table \S+ does not exist)\b'
  - '^% ?(Specify remote-as|VRF \S+ (not configured|does not exist)|Insertion failed|Deletion of RD in progress)'
  - '^(Bad mask|Invalid (address|policy name)|BGP is already running|VTP VLAN configuration not allowed)'
  - '^\S+ / \S+ is an [Ii]nvalid network'
duplicate: '^% ?Duplicate sequence number'
notices: '(?i)^% ?(warning|note|info)'
reads: '(?i)^sh(ow?)? '
redirects: '(?i)\| *(r\w*|t\w*|a\w*) +\w+:'
running: show running-config
running_with_defaults: show running-config all
vlan_database: show vlan
vtp_status: show vtp status
startup: show startup-config
push: {enter: configure terminal}
key_data_end: '^(quit|exit)$'
end: end
save:
  line: copy running-config startup-config
  # Either question may be left out. The one about NVRAM comes after a change of image.
  answer_all: true
  answers:
    - {prompt: 'Destination filename|Overwrite the previous NVRAM', reply: ''}
    - {prompt: 'Overwrite the previous NVRAM', reply: ''}
saved: '\[OK\]'
timer:
  push: {enter: 'configure terminal revert timer {minutes}'}
  confirm: configure confirm
  too_late: '^%No Rollback'
  revert: configure revert now
  needs: [archive, path]
  lacking: a `path` under `archive`, such as `path flash:archive`
  pending: {command: show archive config rollback timer, shows: 'Timer (type|value)'}
checkpoint:
  # A device with a local archive has been told to keep copies of its configuration there. `archive config` is not used,
  # because each of its files pushes the oldest of the user's own out of the archive.
  directory: {section: archive, line: '^path (\w*(?:flash|disk|usb)[\w-]*:(?:[\w./-]*/)?)'}
  make: {line: 'copy running-config {name}', done: 'bytes copied|\[OK'}
  restore: {line: 'configure replace {name} force', done: 'Rollback Done'}
  delete: {line: 'delete /force {name}'}
questions:
  - {line: '^copy running-config \S+runbook_\w+$', answer: {prompt: 'Destination filename', reply: ''}}
  - {line: '^no username \S+$', answer: {prompt: '\[confirm\]', reply: ''}}
