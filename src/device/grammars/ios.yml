# The configuration of Cisco IOS and IOS-XE. `config/grammar.rs` and `config/mode.rs` say what each field means.
noise: '^([!#]|/\*|\*/|Building configuration|Current configuration ?:|Using \d+ out of \d+ bytes|Load for five|Time source is|[\w.-]+[#>] ?(sh|$)|conf\w* t\w*$|end$)'
volatile: '^ntp clock-period '
unshown: '^(snmp-server user|vtp|boot|config-register|switch \d|sdm|license|key config-key|crypto key|stackwise-virtual)\b'
blocks:
  - {opens: '^(banner (?:motd|login|exec|incoming|slip-ppp|prompt-timeout|config-save)) +(\^C|\S)'}
  - {opens: '^(aaa authentication (?:banner|fail-message)|(?:vacant|refuse)-message|menu \S+ (?:title|prompt)) +(\^C|\S)'}
  - {opens: '^((?:banner|ip admission|ip auth-proxy) [\w -]*?) *(\^C|\x03)'}
  - {opens: '^(macro name \S+)\s*$', last_line: '@'}
  - {opens: '^(certificate (?:[a-z-]+ )*[[:xdigit:]]+)\s*$', last_line: quit, data: '^[[:xdigit:] ]*$'}
  - {opens: '^(key-string)\s*$', last_line: quit, data: '^[\w+/=@. -]*$'}
invitation: 'Enter (TEXT message|macro commands|the certificate|a public key)|\(conf\S*-(pubkey|data)\)#'
has_default_command: true
leaves: '^(exit|exi|exit-[a-z-]+)$'
actions: '^(do|default|crypto key (generate|zeroize)|ip access-list resequence) '
free_text: [description, remark, name, location, contact]
ports: [GigabitEthernet, FastEthernet, TenGigabitEthernet, TwoGigabitEthernet, TwentyFiveGigE, FiveGigabitEthernet,
  FortyGigabitEthernet, HundredGigE, Ethernet, Serial, Loopback, Port-channel, Tunnel, Vlan, 'Null']
spellings:
  - ['^(snmp-server community \S+(?: view \S+)?)(?: ro\b|$)', '$1 RO']
  - ['^(snmp-server community \S+(?: view \S+)?) rw\b', '$1 RW']
  - ['^((?:permit|deny) .*) sequence (\d+)(.*)', 'sequence $2 $1$3']
  - ['^ip domain-(name|lookup)', 'ip domain $1']
  - ['^logging (\d+\.)', 'logging host $1']
  - ['^line console ', 'line con ']
  - ['^(exec-timeout \d+)$', '$1 0']
  - ['^(address-family ipv[46]) unicast$', '$1']
  - ['^(route-map \S+ (permit|deny))$', '$1 10']
  - ['^class-map (\S+)$', 'class-map match-all $1']
  - ['^(certificate .*) nvram:\S+$', '$1']
  - ['^((\d+ )?(permit|deny)) host ([\d.]+( log)?)$', '$1 $4']
  - ['^((\d+ )?(permit|deny) [\d.]+) 0\.0\.0\.0( log)?$', '$1$4']
  - ['^((\d+ )?(permit|deny)( .+)?) 0\.0\.0\.0 255\.255\.255\.255', '$1 any']
  - ['^((\d+ )?(permit|deny) .+?) (\d+\.[\d.]+) 0\.0\.0\.0', '$1 host $4']
  - ['^((\d+ )?(permit|deny) .+?) (\d+\.[\d.]+) 0\.0\.0\.0', '$1 host $4']
  - ['^(ip route (vrf \S+ )?\S+ \S+ \S+) 1( |$)', '$1$3']
ranges:
  - {line: '^interface range (.+)', each: 'interface '}
  - {line: '^vlan (\d+[,-][\d,-]+)$', each: 'vlan '}
spans: '^(line vty|line tty|line) (\d+)(?: (\d+))?$'
expansions:
  - ['^route-target both (\S+)$', [route-target export $1, route-target import $1]]
word_lists: '^(match (?:ip|ipv6) (?:address|next-hop|route-source)(?: prefix-list)?|match (?:as-path|community|extcommunity|tag|interface)|ip name-server(?: vrf \S+)?) \S'
ordered:
  - {line: '^(ip as-path access-list \d+|ip (?:ext)?community-list(?: standard| expanded)? \S+|access-list \d+) (?:permit|deny) '}
  - {line: '^(boot system|ip name-server(?: vrf \S+)?|ip domain list|tacacs-server host|radius-server host) '}
  - {section: '^crypto map ', line: '^(set peer) '}
  - {section: '^mac access-list ', line: '^()(?:permit|deny) '}
  - {section: '^policy-map ', line: '^(class) ', except: 'class-default$'}
  - {section: '^aaa group server ', line: '^(server)(?:-private)? '}
default_family: {router: '^router bgp ', section: address-family ipv4, activation: '^(neighbor \S+) activate$'}
doubts:
  # The device may show these in other words, in another place or not at all.
  - {line: '^no ((\d+ )?(permit|deny|remark)|vtp|spanning-tree vlan|route-target both|ip http|logging (trap|console)|login|transport)'}
  - {line: '^no ip access-list \S+ \d+$', if_shown: '^access-list'}
  - {line: '^no network', if_shown: '^address-family'}
  - {line: '^no interface [^A-Z]'}
  - {line: '^no match', if_shown: '^match'}
  - {line: '^switchport ', if_shown: '^no switchport$'}
  # A VTP server keeps its VLANs elsewhere.
  - {line: '^no vlan ', unless_shown: '^(vlan \d|vtp mode (transparent|off))'}
  # Some models route by default.
  - {line: '^switchport$', if_shown: '^(no )?ip address'}
vlan_lists: [switchport trunk allowed vlan]
services:
  tcp: {7: echo, 9: discard, 13: daytime, 19: chargen, 20: ftp-data, 21: ftp, 23: telnet, 25: smtp, 37: time, 43: whois,
    49: tacacs, 53: domain, 70: gopher, 79: finger, 80: www, 101: hostname, 109: pop2, 110: pop3, 111: sunrpc, 113: ident,
    119: nntp, 135: msrpc, 179: bgp, 194: irc, 496: pim-auto-rp, 512: exec, 513: login, 514: cmd, 515: lpd, 517: talk,
    540: uucp, 543: klogin, 544: kshell}
  udp: {7: echo, 9: discard, 37: time, 42: nameserver, 49: tacacs, 53: domain, 67: bootps, 68: bootpc, 69: tftp,
    111: sunrpc, 123: ntp, 137: netbios-ns, 138: netbios-dgm, 139: netbios-ss, 161: snmp, 162: snmptrap, 177: xdmcp,
    195: dnsix, 434: mobile-ip, 496: pim-auto-rp, 500: isakmp, 512: biff, 513: who, 514: syslog, 517: talk, 520: rip,
    4500: non500-isakmp}
wipes:
  - ['^(no )?(ip )?vrf forwarding', '^ip(v6)? (address|unnumbered) ']
  - ['^no encapsulation dot1Q', '^ip(v6)? address ']
excludes:
  - ['^switchport$', '^(switchport |ip(v6)? address )']
takes_along:
  - ['^no (neighbor \S+)(?: remote-as\b| peer-group\b|$)', '$1']
  - ['^no (ip as-path access-list \d+) ', '$1']
  - ['^no (access-list (?:7|11)\d\d) ', '$1']
prerequisites:
  - {line: '^(neighbor \S+) ', needs: [$1 remote-as *, $1 peer-group *, $1 interface *, $1 inherit *]}
  - {line: '^(neighbor [A-Za-z_][^\s:]*) ', needs: [$1 peer-group *, $1 interface *]}
  - {line: '^neighbor \S+ peer-group (\S+)', needs: [neighbor $1 peer-group]}
  - {line: '^ip(v6)? address ', needs: [no switchport]}
  - {line: '^switchport ', needs: [switchport]}
  - {line: '^(?:(?:ip )?vrf forwarding|ip route vrf|address-family \S+ vrf) (\S+)', needs: [vrf definition $1, ip vrf $1]}
  - {line: '^(?:ip access-group|access-class) (\S+)', unless_owned: true,
    needs: [ip access-list standard $1, ip access-list extended $1]}
  - {line: '^route-target ', needs: [rd *]}
  - {line: '^ip sla schedule (\d+)', needs: [ip sla $1]}
  - {line: '^aaa ', needs: [aaa new-model]}
permanent: '^(interface (\w*(Ethernet|GigE|Serial)[\d/]+|Vlan1)$|line |vlan 1$|hostname |version |boot-(start|end)-marker|control-plane$|redundancy$|license |switch \d|spanning-tree extend |multilink bundle-name |diagnostic bootup |vlan internal |vrf definition Mgmt-(vrf|intf)$|(class|policy)-map .*system-cpp|memory free low-watermark )'
removals:
  # For these, `no` means "off".
  - ['^(no )?exec-timeout\b.*', exec-timeout 10 0]
  - ['^(no )?logging trap\b.*', logging trap informational]
  - ['^(?:no )?(login)(?: local| tacacs)?$', 'default $1']
  - ['^(?:no )?(login authentication|transport (?:input|output|preferred)|logging (?:buffered|console|monitor))\b.*', 'default $1']
  - ['^no (passive-interface .*)', '$1']
  # With its options, `no` takes only the options away.
  - ['^(area \S+ (stub|nssa)|redistribute (static|connected|rip|\S+ \d+))\b.*', 'no $1']
  - ['^(neighbor \S+ (remote-as|peer-group) .*)', 'no $1']
  - ['^(ip(v6)? prefix-list .*)', 'no $1']
clashes:
  - '^(router bgp) \S+$'
  - '^(route-map \S+) \S+ (\d+)$'
  - '^(ip(?:v6)? prefix-list \S+ seq \d+) '
  - '^(ip(?:v6)? prefix-list \S+) seq \d+ (.*)'
  - '^(ip access-list) \S+ (\S+)$'
  - '^(service-policy (?:input|output)|channel-group|rd|neighbor \S+ peer-group) \S'
  - '^(network \S+ \S+) area '
  - '^(redistribute (?:static|connected|rip|\S+ \d+))'
  - '^crypto isakmp key .* (address .*)'
replaces:
  - '^(class-map) match-a(?:ll|ny) (\S+)$'
  - '^((?:standby|vrrp|glbp) \d+ (?:ip|priority)) \S+$'
  - '^(aaa (?:authorization|accounting) (?:commands \d+|exec|network|connection|system) \S+|neighbor \S+ ebgp-multihop) '
  - '^(address ipv4|ntp authentication-key \d+) '
merges: '^(username \S+)(.*? (?:secret|password) |.*)'
definitions: ['^ip(?:v6)? (?:access-list (?:standard |extended )?|prefix-list |vrf )(\S+)', '^(?:route-map|vrf definition|key chain|vlan) (\S+)',
  '^(?:class|policy)-map (?:.* )?(\S+)$', '^(?:tacacs server|radius server|aaa group server \S+|object-group \S+|track) (\S+)',
  '^(?:ip as-path access-list|ip (?:ext)?community-list(?: standard| expanded)?|mac access-list extended) (\S+)']
nests:
  - ['^access-list ([1-9]\d?|1[3-9]\d\d)(?: (.+)|$)', ip access-list standard]
  - ['^access-list (1\d\d|2[0-6]\d\d)(?: (.+)|$)', ip access-list extended]
sequenced: '^(?<list>ip(v6)? prefix-list \S+)( seq (?<number>\d+))? (?<rule>(permit|deny) .*)'
subnet: '^ip address (\S+) (\S+)'
management: '^(line vty|interface (Gigabit|Fast)Ethernet0(/0)?$)'

modes:
  top:
    sections:
      interface *: interface
      vlan <n>: vlan
      line con|console|vty|aux: line
      router bgp|ospf|eigrp *: router
      ip access-list standard|extended *: access-list
      ipv6 access-list *: ipv6-access-list
      route-map *: route-map
      vrf definition *: vrf
      ip vrf *: vrf
      archive: archive
      ip dhcp pool *: dhcp-pool
    settings: [hostname, enable secret|password, enable secret|password level <n>, username *, ip domain name, ip default-gateway, ip ssh version,
      ip ssh time-out, ip ssh source-interface, ip prefix-list * seq *, clock timezone, logging trap|buffered,
      logging host *, logging host ipv6 *, tacacs-server|radius-server key,
      logging source-interface, ntp server|peer <ip>, ntp source, snmp-server location|contact, snmp-server community *,
      spanning-tree mode, spanning-tree vlan <n> priority, vtp domain, vtp mode, service timestamps debug|log,
      aaa authentication login|enable *, aaa authorization exec *, banner motd|login|exec|incoming|slip-ppp,
      ip route <ip> <ip> <ip>, ip route vrf * <ip> <ip> <ip>, ipv6 prefix-list * seq *]
    entries: [ntp server|peer *, ntp server|peer vrf * *, ip route, ipv6 route, snmp-server host *, aaa new-model, ipv6 unicast-routing,
      service password-encryption, errdisable recovery cause, ip http server|secure-server]
    defaults: [ip domain lookup, logging trap informational, ip ssh time-out 120]
    usual_defaults: [cdp run, service pad, logging console]
    keywords: [aaa, access-list, alias, boot, class-map, clock, control-plane, crypto, default interface, do, enable,
      errdisable, event, interface range, ip routing, ip name-server, ip ssh, ip scp,
      ip dhcp snooping, ip dhcp excluded-address, ip domain, ip prefix-list, ip sla, key chain, line, lldp run,
      monitor, ntp, policy-map, radius, radius-server, router, service, snmp-server,
      spanning-tree mode mst|pvst|rapid-pvst, spanning-tree extend, tacacs, tacacs-server, tacacs-server|radius-server host * key,
      track, version, vlan,
      vtp mode client|server|transparent|off, username * secret|password|privilege,
      username * privilege * secret|password]
  interface:
    settings: [description, switchport mode, switchport access vlan, switchport voice vlan, switchport trunk native vlan,
      switchport trunk allowed vlan, switchport trunk encapsulation, switchport port-security maximum, ip address,
      ip ospf cost, vrf forwarding, mtu, speed, duplex, bandwidth, load-interval, channel-group, encapsulation,
      spanning-tree portfast, spanning-tree bpduguard, storm-control broadcast|multicast level, negotiation]
    bindings: [ip access-group, ipv6 traffic-filter]
    entries: [shutdown, switchport nonegotiate, switchport port-security, ip address * * secondary, ip helper-address,
      ipv6 address, ipv6 enable, ip dhcp snooping trust]
    defaults: [switchport, switchport access vlan 1, switchport trunk native vlan 1, switchport trunk allowed vlan all,
      switchport port-security maximum 1, speed auto, duplex auto, load-interval 300,
      ip redirects, ip unreachables, ip proxy-arp, autostate]
    usual_defaults: [switchport mode dynamic auto, mtu 1500, cdp enable, negotiation auto]
    keywords: [switchport mode access|trunk, switchport trunk allowed vlan add|remove|except, duplex full|half,
      spanning-tree bpduguard enable|disable,
      channel-group * mode active|passive|on, spanning-tree cost|guard|link-type|port-priority|bpdufilter,
      ip ospf|nat|pim|igmp|mtu|vrf|policy|verify, standby, vrrp, service-policy, power, lldp transmit|receive,
      logging event, tunnel, authentication, dot1x, mab]
  vlan:
    settings: [name, state, mtu]
    entries: [shutdown, remote-span]
    defaults: [state active, mtu 1500]
  line:
    settings: [exec-timeout, length, login, password, privilege level, transport input|output]
    bindings: [access-class, ipv6 access-class]
    entries: [logging synchronous]
    defaults: [exec-timeout 10 0, length 24]
    keywords: [login local|authentication, transport input|output ssh|telnet|all|none, exec, stopbits, session-timeout]
  router:
    sections: {address-family: address-family}
    settings: [router-id, bgp router-id, neighbor * remote-as|description|update-source|password]
    bindings: [neighbor * route-map|prefix-list|filter-list]
    entries: [network]
    keywords: [address-family ipv4|ipv6, area, auto-cost, bgp log-neighbor-changes, default-information, distance,
      maximum-paths, neighbor, passive-interface, redistribute, timers]
  address-family:
    settings: [maximum-paths, neighbor * remote-as|description|update-source|password]
    bindings: [neighbor * route-map|prefix-list|filter-list]
    entries: [network, neighbor * next-hop-self]
    keywords: [aggregate-address, default-information, neighbor, neighbor * activate, redistribute, route-target]
  access-list:
    numbered: true
    remarks_share_numbers: true
    entries: [<n>, permit, deny, remark]
  ipv6-access-list:
    numbered: true
    before_number: 'sequence '
    entries: [<n>, sequence, permit, deny, remark]
  route-map:
    settings: [description, set local-preference|metric|weight|origin|tag]
    entries: [match]
    keywords: [set, continue]
  vrf:
    sections: {address-family: address-family}
    settings: [description, rd]
    entries: [route-target]
  archive:
    settings: [path, maximum, time-period]
    entries: [write-memory]
    defaults: [maximum 10]
    keywords: [log config]
  dhcp-pool:
    settings: [network, default-router, dns-server, domain-name, lease]
