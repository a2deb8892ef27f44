# The machine under test, as settings of os-autoinst's QEMU backend.
package FastIOV::Machine;
use Mojo::Base 'Exporter', -signatures;
use Carp 'croak';
use MIME::Base64 'encode_base64';
use testapi;

our @EXPORT_OK = qw(describe_machine pod_count pod_memory_mib peer_mac vf_count);

my $VFS_PER_PF = 7;

sub count_setting ($name, $most) {
    my $value = get_required_var($name);
    croak "$name is '$value'; accepted: a whole number from 1 to $most" if $value !~ /\A[1-9][0-9]*\z/x || $value > $most;
    return 0 + $value;
}

sub pf_count () { return count_setting('PFS', 29) }
sub vf_count () { return $VFS_PER_PF * pf_count() }
sub pod_count () { return count_setting('PODS', vf_count()) }
sub pod_memory_mib () { return 64 }
sub peer_mac () { return '52:54:00:fa:00:02' }

# All PFs and the peer's NIC share one hub, so the worker needs no tap or bridge.
sub network () {
    my @options = ('netdev hubport,id=peer,hubid=0', 'device virtio-net-pci,addr=7,netdev=peer,romfile=,mac=' . peer_mac());
    for my $pf (0 .. pf_count() - 1) {
        push @options,
          sprintf('device pcie-root-port,id=port%d,chassis=%d,addr=%x.%d,multifunction=on,io-reserve=0', $pf, $pf + 1, 16 + $pf / 8, $pf % 8),
          "netdev hubport,id=pf$pf,hubid=0",
          sprintf('device igb,bus=port%d,netdev=pf%1$d,mac=52:54:00:fa:01:%1$02x,romfile=', $pf);
    }
    return @options;
}

sub credential ($name, $text) { return "smbios type=11,value=io.systemd.credential.binary:$name=" . encode_base64($text, q{}) }

# The image has no password, so the console logs in by credentials. The timeouts suit a nested node.
sub first_configuration () {
    my $pool = pod_count() * pod_memory_mib();
    my $size = pod_memory_mib();
    return (
        credential('agetty.autologin', 'root'),
        credential('login.noauth', 'yes'),
        credential('fastiov.node.toml', <<~"END"),
            [memory]
            huge_pages = "${pool}MiB"
            [guest]
            default_memory = "${size}MiB"
            [timeouts]
            start = "10m"
            call = "5m"
            END
    );
}

sub describe_machine () {
    my @options = ('nodefaults', 'device intel-iommu,intremap=on,caching-mode=on', network(), first_configuration());
    # As in the lab: TCG's processors share one counter, but can't say so.
    push @options, 'accel tcg,thread=multi,tb-size=1024', 'smbios type=11,value=io.systemd.stub.kernel-cmdline-extra=tsc=reliable'
      if get_var('QEMU_NO_KVM');
    my %settings = (
        QEMUMACHINE => 'q35,kernel-irqchip=split,sata=off,smbus=off,i8042=off',
        QEMUCPU => 'max',
        QEMU_APPEND => join(' -', @options),
        UEFI => 1,
        BOOT_HDD_IMAGE => 1,
        NUMDISKS => 2,
        HDDSIZEGB_1 => 32,
        HDDSERIAL_2 => 'lab',
        # This leaves out the controller of a drive that is not there.
        CDMODEL => 'ide-cd',
        QEMU_VIDEO_DEVICE_OPTIONS => 'romfile=',
        map { $_ => 1 } qw(OFFLINE_SUT QEMU_NO_TABLET QEMU_NO_FDC_SET QEMU_DISABLE_SNAPSHOTS NOVIDEO),
    );
    set_var($_, $settings{$_}) for keys %settings;
    return;
}

1;
