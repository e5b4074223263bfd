# The configuration of Arista EOS. `config/grammar.rs` and `config/mode.rs` say what each field means.
noise: '^([!#]|/\*|\*/|[\w.-]+[#>] ?(sh|$)|end$)'
unshown: '^(boot)\b'
blocks:
  - {opens: '^(banner (?:login|motd)|code(?: unit \S+)?|action bash)\s*$', last_line: EOF}
invitation: 'Enter (TEXT message|RCF code|Multi-Line Command)'
has_default_command: true
leaves: '^(exit|exi)$'
# Any command of enable mode also runs while configuring.
actions: '^(default|resequence|rollback|do|wr\w*|cop\w*|comm?i?t?|abort|conf\w*|clea?r?|relo?a?d?|bash?|dele?t?e?|rename|install|run)( |$)'
reset: rollback clean-config
free_text: [description, remark, name, location, contact]
ports: [Ethernet, Port-Channel, Loopback, Vlan, Management, Vxlan, Tunnel, 'Null']
spellings:
  - ['^ip domain-name\b', dns domain]
  - ['^vrf definition ', 'vrf instance ']
  - ['^vrf forwarding\b', vrf]
  - ['^logging (\d+\.)', 'logging host $1']
  - ['^(ip name-server) (\d\S+)$', '$1 vrf default $2']
  - ['^(snmp-server community \S+)$', '$1 ro']
  - ['^(route-map \S+ (permit|deny))$', '$1 10']
  - ['^((\d+ )?(permit|deny)( .+)?) 0\.0\.0\.0(/0| 255\.255\.255\.255)', '$1 any']
  - ['^((\d+ )?(permit|deny)(?: .+?)??) (\d+\.[\d.]+)(/32| 0\.0\.0\.0)', '$1 host $4']
  - ['^((\d+ )?(permit|deny)(?: .+?)??) (\d+\.[\d.]+)(/32| 0\.0\.0\.0)', '$1 host $4']
  - ['^(ip route (vrf \S+ )?\S+/\d+ \S+) 1( |$)', '$1$3']
masks: ['^ip (?:address|route(?: vrf \S+)?) [\d.]+( [\d.]+)', '^(?:\d+ )?(?:permit|deny)\b.*? \d+\.[\d.]+( 0\.[\d.]+)']
ranges:
  - {line: '^interface (\S*\d ?[,-].*)', each: 'interface '}
  - {line: '^vlan (\d+[,-][\d,-]+)$', each: 'vlan '}
ordered:
  - {line: '^(ip as-path access-list \S+|ip (?:ext|large-)?community-list(?: standard| expanded| regexp)? \S+) (?:permit|deny) '}
  - {line: '^(tacacs-server host|radius-server host) '}
  - {section: '^policy-map ', line: '^(class) ', except: 'class-default$'}
  - {section: '^aaa group server ', line: '^(server)(?:-private)? '}
doubts:
  # The device may show these in other words, in another place or not at all.
  - {line: '^no ((\d+ )?(permit|deny|remark)|spanning-tree vlan|logging (trap|buffered|console))'}
  - {line: '^no network', if_shown: '^address-family'}
  - {line: '^no match', if_shown: '^match'}
vlan_lists: [switchport trunk allowed vlan]
services:
  tcp: {7: echo, 9: discard, 13: daytime, 19: chargen, 20: ftp-data, 21: ftp, 22: ssh, 23: telnet, 25: smtp, 37: time,
    43: whois, 49: tacacs, 53: domain, 70: gopher, 79: finger, 80: www, 88: kerberos, 110: pop3, 111: sunrpc, 113: ident,
    119: nntp, 143: imap, 179: bgp, 389: ldap, 443: https, 445: microsoft-ds, 514: cmd, 515: lpd, 636: ldaps}
  udp: {7: echo, 9: discard, 37: time, 49: tacacs, 53: domain, 67: bootps, 68: bootpc, 69: tftp, 111: sunrpc, 123: ntp,
    137: netbios-ns, 138: netbios-dgm, 161: snmp, 162: snmptrap, 500: isakmp, 514: syslog, 520: rip, 1812: radius,
    3784: bfd}
wipes:
  - ['^(no )?vrf\b', '^ip address ']
takes_along:
  - ['^no (neighbor \S+)(?: peer.group)?$', '$1']
stand_alone: '^(switchport|ip routing|ipv6 unicast-routing)$'
prerequisites:
  - {line: '^ip(v6)? address ', needs: [no switchport]}
  - {line: '^neighbor (?:\S+ peer.group )?(\S+)', needs: [neighbor $1 peer-group, neighbor $1 peer group]}
  - {line: '^ip access-group (\S+)', unless_owned: true,
    needs: [ip access-list $1, ip access-list standard $1]}
  - {line: '^vrf (\S+)$', needs: [vrf instance $1]}
permanent: '^(interface (Ethernet|Management)[\d/]+$|management (ssh|console)$|system l1$|transceiver qsfp |service routing protocols |boot )'
removals:
  # For these, `no` means "off".
  - ['^(?:no )?(logging (?:buffered|console|monitor|trap)|spanning-tree mode)\b.*', 'default $1']
  - ['^(ip(v6)? route .*)', 'no $1']
clashes:
  - '^((?:seq )?\d+) (?:permit|deny) '
  - '^(router bgp) \S+$'
  - '^(route-map \S+) \S+ (\d+)$'
  - '^(ip prefix-list \S+) seq \d+ (.*)'
  - '^(ip access-list) (?:standard )?(\S+)$'
definitions: ['^ip(?:v6)? (?:access-list (?:standard )?|prefix-list )(\S+)', '^(?:route-map|vrf instance|vlan) (\S+)',
  '^(?:class|policy)-map (?:.* )?(\S+)$']
sequenced: '^(?<list>ip prefix-list \S+)( seq (?<number>\d+))? (?<rule>(permit|deny) .*)'
subnet: '^ip address (\S+)/(\d+)'
management: '^(management ssh|system control-plane|interface Management)'

modes:
  top:
    sections:
      interface *: interface
      vlan <n>: vlan
      router bgp|ospf|isis *: router
      ip|ipv6|mac access-list *: access-list
      route-map *: route-map
      vrf instance *: vrf
      management api|ssh|console: management
      mlag configuration: mlag
    settings: [hostname, dns domain, enable password, ip prefix-list * seq *, clock timezone, logging buffered,
      logging trap, logging source-interface, ntp server <ip>, ntp server vrf * *, ntp local-interface,
      snmp-server location|contact, snmp-server community *, spanning-tree mode, banner login|motd,
      ip virtual-router mac-address, ip route * <ip>, ip route vrf * * <ip>, aaa authentication login|enable *,
      aaa authorization exec *, username * = secret|nopassword|privilege|role]
    entries: [ip routing, ipv6 unicast-routing, ip|ipv6 route, ip name-server, logging host *, ntp server *,
      snmp-server host *, errdisable recovery cause]
    usual_defaults: [lldp run, logging console]
    keywords: [aaa, alias, boot, class-map, clock, daemon, default interface, enable, errdisable, event-handler,
      ip domain-name, ip domain lookup, ip prefix-list, management, monitor, ntp, policy-map, radius-server, router,
      service, sflow, snmp-server, spanning-tree mode mstp|rapid-pvst|rstp|none, system, tacacs-server, transceiver,
      tacacs-server|radius-server host * key,
      username * secret|nopassword|privilege|role|ssh-key, vlan, vrf definition]
  interface:
    settings: [description, switchport mode, switchport access vlan, switchport trunk native vlan,
      switchport trunk allowed vlan, ip address, ip address virtual, ip ospf cost|area|network, vrf, mtu, speed,
      load-interval, channel-group, mlag = <n>, encapsulation, spanning-tree portfast, spanning-tree bpduguard,
      vxlan source-interface, vxlan vlan <n> vni, vxlan vrf * vni]
    bindings: [ip|ipv6 access-group]
    entries: [shutdown, switchport trunk group, ip address * secondary, ip helper-address,
      ip virtual-router address, ipv6 address, ipv6 enable]
    defaults: [switchport, switchport mode access, switchport access vlan 1, switchport trunk native vlan 1,
      switchport trunk allowed vlan all, lldp transmit|receive, autostate]
    usual_defaults: [mtu 1500]
    keywords: [switchport mode trunk, switchport trunk allowed vlan add|remove|except,
      spanning-tree bpduguard enable|disable, channel-group * mode active|passive|on,
      spanning-tree cost|guard|link-type|bpdufilter, ip ospf|pim|igmp, vrrp, service-policy, storm-control, logging event,
      vxlan]
  vlan:
    settings: [name, state]
    entries: [trunk group]
    defaults: [state active]
  router:
    sections: {address-family: address-family, vrf *: router, vlan <n>: address-family}
    settings: [router-id, maximum-paths, max-lsa, rd, neighbor * remote-as|description|update-source|password]
    bindings: [neighbor * route-map|prefix-list]
    entries: [network, neighbor * shutdown]
    keywords: [address-family ipv4|ipv6|evpn, area, bgp, distance, neighbor, passive-interface, redistribute,
      route-target, timers]
  address-family:
    settings: [rd]
    bindings: [neighbor * route-map|prefix-list]
    entries: [network]
    keywords: [neighbor * activate, redistribute, route-target]
  access-list:
    numbered: true
    entries: [<n>, permit, deny, remark, counters per-entry]
  route-map:
    settings: [description, set local-preference|metric|weight|origin|tag, match ip|ipv6 address prefix-list]
    entries: [match]
    keywords: [set, continue]
  vrf:
    settings: [description, rd]
  management:
    settings: [idle-timeout]
    entries: [ip access-group]
    # Whether a service is on by default depends on which it is.
    keywords: [shutdown, protocol, vrf]
  mlag:
    settings: [domain-id, local-interface, peer-address, peer-link]
    entries: [shutdown]
    keywords: [reload-delay]
