# Makes the calls in a case's steps.yml, and writes each result to `report`, with what the command `look` then prints.
# A step has `module`'s arguments as `args`. It may have a command to run `before`, `check: true`, and its own `look`.
- hosts: localhost
  gather_facts: false
  vars_files: /tmp/case/steps.yml
  vars:
    ansible_pipelining: true
  tasks:
    - include_tasks: step.yml
      loop: "{{ modules | subelements('steps') }}"
      loop_control: {label: "{{ item.0.module }}"}
