# The command line of Cisco IOS and IOS-XE. `platform.rs` says what each field means.
prompt: '^(?<name>[\w.:/@+-]+)(?<mode>\([\w.:/-]+\))?(?<level>[>#]) ?'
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
configuration_errors:
  - '(?i)^%.*\b(not (permitted|allowed|supported)|may not|can ?not|overlaps with|duplicate|inconsistent)\b'
  - '^%.*\b(is being used|already in use|is only allowed if|is linked to a VRF|routing table \S+ does not exist)\b'
  - '^% ?(Specify remote-as|VRF \S+ not configured|Insertion failed|Deletion of RD in progress)'
  - '^(Bad mask|Invalid (address|policy name)|BGP is already running|VTP VLAN configuration not allowed)'
  - '^\S+ / \S+ is an [Ii]nvalid network'
duplicate: '^% ?Duplicate sequence number'
notices: '(?i)^% ?(warning|note|info)'
reads: '(?i)^sh(ow?)? '
redirects: '(?i)\| *(r\w*|t\w*|a\w*) +\w+:'
running: show running-config
running_with_defaults: show running-config all
startup: show startup-config
push: {enter: configure terminal}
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
questions:
  - {line: '^no username \S+$', answer: {prompt: '\[confirm\]', reply: ''}}
