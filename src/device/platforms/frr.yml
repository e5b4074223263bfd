# The command line of FRRouting's vtysh. `platform.rs` says what each field means.
prompt: '^(?<name>[\w.:/@+-]+)(?<mode>\(.+?\))?(?<level>[>#]) ?'
renames: '^\s*(no )?hostn'
log_message: '^\d{4}[/-]\d\d[/-]\d\d \d\d:\d\d:\d\d\S* \[?[A-Za-z]+'
pager: '^ *--More--\S* *$'
terminal: [terminal length 0]
enable: {enter: enable, leave: disable, question: '(?i)password: *$'}
errors:
  - '(?i)^% ?(\[\w+\] )?(unknown command|command incomplete|ambiguous command|configuration failed|invalid|malformed|error)'
  - '\w is not running|. not found|BGP instance is already running'
  - '(?i)invalid input|connection timed out'
  - '^% (Specify remote-as|Create the peer-group|Can.t find)'
  - '^% (Configuration is locked|Can.t enter config)'
  # Where each daemon has its own file, one may fail to save while the others succeed.
  - '^Can.t (open|chmod|unlink backup|backup old|save) configuration file'
configuration_errors:
  - '^%'
  - '^(BGP (instance )?is already running|Please (specify|remove)|Must remove previous|Invalid |Malformed )'
  - '^(There is already same network|The area is neither)'
notices: '(?i)^% ?(warning|note|info|configuration applied with notes|OSPF: Reference bandwidth is changed)'
reads: '^sh(ow?)? '
running: show running-config
push: {enter: configure terminal}
end: end
save: {line: write memory}
saved: '\[OK\]|Configuration saved to'
