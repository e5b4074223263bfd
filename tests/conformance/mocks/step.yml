- raw: "{{ item.1.before }}"
  when: item.1.before is defined
- action: "{{ item.0.module }}"
  args: "{{ item.1.args }}"
  check_mode: "{{ item.1.check | default(false) }}"
  register: result
  ignore_errors: true
- raw: "(printf '%s\\n' {{ (call ~ ' -> ' ~ shown) | quote }}; {{ item.1.look | default(item.0.look) }}) >>/tmp/case/report 2>&1; true"
  vars:
    call: "{{ item.0.module }} {{ item.1.args | to_json }}{{ ' in check mode' if item.1.check is defined else '' }}"
    fields: "{{ result | dict2items | selectattr('key', 'in', ['changed'] + item.0.fields | default([])) | items2dict }}"
    shown: "{{ 'failed' if result is failed else fields | to_json(sort_keys=true) }}"
