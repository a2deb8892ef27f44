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
  secure:
    backend: qemu
    settings:
      WORKER_CLASS: qemu_x86_64
      UEFI_PFLASH_CODE: /usr/share/OVMF/OVMF_CODE_4M.secboot.fd
      UEFI_PFLASH_VARS: fastiov-secure-vars.fd
      SECURE_BOOT: '1'
      QEMUTPM: instance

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
  faults:
    product: fastiov
    machine: sriov
    settings:
      MODULES: boot prepare start_pods break_starts reach_pods lose_power prepare start_pods reach_pods remove_pods
      PFS: '1'
      PODS: '1'
      SPARE_PODS: '1'
      QEMURAM: '2048'
      QEMUCPUS: '2'
  pool-faults:
    product: fastiov
    machine: sriov
    settings:
      MODULES: boot prepare start_pods break_warm_starts break_tap_starts reach_pods remove_pods
      PFS: '1'
      PODS: '1'
      SPARE_PODS: '1'
      QEMURAM: '2048'
      QEMUCPUS: '2'
  dpdk:
    product: fastiov
    machine: sriov
    settings:
      MODULES: boot prepare forward_frames remove_pods
      PFS: '1'
      PODS: '1'
      SPARE_PODS: '3'
      QEMURAM: '2048'
      QEMUCPUS: '2'
  mdev:
    product: fastiov
    machine: sriov
    settings:
      MODULES: boot prepare use_mediated remove_pods
      PFS: '1'
      PODS: '1'
      SPARE_PODS: '3'
      QEMURAM: '2048'
      QEMUCPUS: '2'
  soak:
    product: fastiov
    machine: sriov
    settings:
      MODULES: boot prepare soak start_pods reach_pods remove_pods
      PFS: '2'
      PODS: '14'
      SOAK_PODS: '500'
      QEMURAM: '3072'
      QEMUCPUS: '2'
  update:
    product: fastiov
    machine: sriov
    settings:
      MODULES: boot prepare offer_releases refuse_updates start_pods stage_update reach_pods bless_update roll_back
      HDD_3: fastiov-releases.raw
      PFS: '1'
      PODS: '1'
      QEMURAM: '2048'
      QEMUCPUS: '2'
  dedicated:
    product: fastiov
    machine: sriov
    settings:
      MODULES: boot prepare offer_releases dedicate_core use_core sit_out_update
      HDD_3: fastiov-releases.raw
      PFS: '1'
      PODS: '1'
      SPARE_PODS: '3'
      QEMURAM: '2048'
      QEMUCPUS: '2'
  rollback:
    product: fastiov
    machine: sriov
    settings:
      MODULES: boot prepare offer_releases outlast_outage survive_bad_versions survive_corruption
      HDD_3: fastiov-releases.raw
      PFS: '1'
      PODS: '1'
      QEMURAM: '2048'
      QEMUCPUS: '2'
  power-cut:
    product: fastiov
    machine: sriov
    settings:
      MODULES: boot prepare offer_releases cut_power take_older
      HDD_3: fastiov-releases.raw
      PFS: '1'
      PODS: '1'
      QEMURAM: '2048'
      QEMUCPUS: '2'
  usb:
    product: fastiov
    machine: sriov
    settings:
      MODULES: >-
        boot run_from_stick prepare start_pods reach_pods remove_pods
        share_pf fall_short keep_last_good await_late_pf prepare start_pods reach_pods
      BOOT_MEDIUM: usb
      PFS: '1'
      PODS: '1'
      QEMURAM: '2048'
      QEMUCPUS: '2'
  install:
    product: fastiov
    machine: sriov
    settings:
      MODULES: boot prepare install_by_hand prepare start_pods offer_releases stage_update reach_pods wipe
      BOOT_MEDIUM: usb
      TARGET_DISKS: '2'
      HDD_3: fastiov-releases.raw
      PFS: '1'
      PODS: '1'
      QEMURAM: '2048'
      QEMUCPUS: '2'
  pxe:
    product: fastiov
    machine: sriov
    settings:
      MODULES: serve_boot_files boot run_diskless prepare start_pods reach_pods remove_pods install_by_node_toml
      BOOT_MEDIUM: network
      TARGET_DISKS: '1'
      RELEASE_DIR: release
      PFS: '1'
      PODS: '1'
      QEMURAM: '3072'
      QEMUCPUS: '2'
  unfit:
    product: fastiov
    machine: sriov
    settings:
      MODULES: lack_hardware
      UNFIT: '1'
      TARGET_DISKS: '1'
      PFS: '1'
      PODS: '1'
      QEMURAM: '2048'
      QEMUCPUS: '2'
  secure-boot:
    product: fastiov
    machine: secure
    settings:
      MODULES: >-
        boot prepare install_encrypted prepare start_pods offer_releases refuse_unsigned_uki stage_update reach_pods
        bless_update roll_back refuse_tampered_uki survive_corruption
      BOOT_MEDIUM: usb
      TARGET_DISKS: '1'
      TARGETS_FIRST: '1'
      HDD_3: fastiov-releases.raw
      PFS: '1'
      PODS: '1'
      QEMURAM: '2048'
      QEMUCPUS: '2'
  secure-pxe:
    product: fastiov
    machine: secure
    settings:
      MODULES: serve_boot_files boot run_diskless dedicate_diskless prepare use_core install_by_node_toml
      BOOT_MEDIUM: network
      TARGET_DISKS: '1'
      RELEASE_DIR: secure-netboot
      PFS: '1'
      PODS: '1'
      SPARE_PODS: '3'
      QEMURAM: '3072'
      QEMUCPUS: '2'
  encryption:
    product: fastiov
    machine: secure
    settings:
      MODULES: boot prepare install_encrypted prepare offer_releases refuse_foreign_state recover_state wipe
      BOOT_MEDIUM: usb
      TARGET_DISKS: '1'
      TARGETS_FIRST: '1'
      HDD_3: fastiov-releases.raw
      PFS: '1'
      PODS: '1'
      QEMURAM: '2048'
      QEMUCPUS: '2'
