# What an openQA server schedules, and `make openqa` runs. docs/openqa.md has the settings.
products:
  fastiov:
    distri: fastiov
    flavor: disk
    arch: x86_64
    version: '*'
    settings:
      HDD_1: fastiov.raw
      HDD_2: fastiov-lab.tar

# A machine's settings override a job's.
machines:
  sriov:
    backend: qemu
    settings:
      WORKER_CLASS: qemu_x86_64
      UEFI_PFLASH_CODE: /usr/share/OVMF/OVMF_CODE_4M.fd
      UEFI_PFLASH_VARS: /usr/share/OVMF/OVMF_VARS_4M.fd

job_templates:
  boot:
    product: fastiov
    machine: sriov
    settings:
      PFS: '1'
      PODS: '3'
      QEMURAM: '2048'
      QEMUCPUS: '2'
  pods-200:
    product: fastiov
    machine: sriov
    settings:
      PFS: '29'
      PODS: '200'
      QEMURAM: '17920'
      # Each CPU has about 200 interrupt vectors. An igb VF takes 3, and the PFs and their ports over 100.
      QEMUCPUS: '4'
