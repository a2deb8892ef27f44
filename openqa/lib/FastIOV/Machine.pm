# The machine under test, as settings of os-autoinst's QEMU backend.
package FastIOV::Machine;
use Mojo::Base 'Exporter', -signatures;
use Carp 'croak';
use IO::Socket::UNIX;
use MIME::Base64 'encode_base64';
use Mojo::File 'path';
use Mojo::JSON 'encode_json';
use testapi;

our @EXPORT_OK = qw(describe_machine node_toml pod_count pod_memory_mib peer_mac port_mac set_link type_on_serial_port vf_count);

my $VFS_PER_PF = 7;
# os-autoinst keeps its own monitor to itself.
my $MONITOR = 'test-monitor';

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
sub port_mac () { return '52:54:00:fa:01:00' }

# All PFs and the peer's NIC share one hub, so the worker needs no tap or bridge.
sub network () {
    my @options = ('netdev hubport,id=peer,hubid=0', 'device virtio-net-pci,addr=7,netdev=peer,romfile=,mac=' . peer_mac());
    for my $pf (0 .. pf_count() - 1) {
        push @options,
          sprintf('device pcie-root-port,id=port%d,chassis=%d,addr=%x.%d,multifunction=on,io-reserve=0', $pf, $pf + 1, 16 + $pf / 8, $pf % 8),
          "netdev hubport,id=pf$pf,hubid=0",
          sprintf('device igb,id=igb%d,bus=port%1$d,netdev=pf%1$d,mac=52:54:00:fa:01:%1$02x,romfile=', $pf);
    }
    return @options;
}

sub ask_qemu ($command, %arguments) {
    my $monitor = IO::Socket::UNIX->new(Peer => $MONITOR) or croak "reaching QEMU's monitor: $!";
    my $request = {execute => $command, id => 'ours', arguments => \%arguments};
    print {$monitor} encode_json({execute => 'qmp_capabilities'}), encode_json($request) or croak "writing to QEMU's monitor: $!";
    while (my $reply = <$monitor>) {
        return if $reply =~ /"return".*"ours"/x;
        croak "QEMU refused $command: $reply" if $reply =~ /"error"/x;
    }
    croak "QEMU did not answer $command";
}

# Plugs the first PF's cable in, or pulls it out.
sub set_link ($up) { return ask_qemu('set_link', name => 'igb0', up => \$up) }

# os-autoinst's serial port takes no input, so it becomes a socket with the same log.
sub type_on_serial_port ($text) {
    my %socket = (addr => {type => 'unix', data => {path => 'serial-input'}}, server => \1, wait => \0, logfile => 'serial0', logappend => \1);
    ask_qemu('chardev-change', id => 'serial0', backend => {type => 'socket', data => \%socket}) if !-S 'serial-input';
    my $port = IO::Socket::UNIX->new(Peer => 'serial-input') or croak "reaching the serial port: $!";
    print {$port} $text or croak "writing to the serial port: $!";
    # QEMU drops what it has not read when the socket closes. The echo of the line's end comes last.
    local $/ = "\n";
    return readline $port;
}

sub credential ($name, $text) { return "smbios type=11,value=io.systemd.credential.binary:$name=" . encode_base64($text, q{}) }

# The timeouts suit a nested node.
sub node_toml () {
    my $pool = (pod_count() + get_var('SPARE_PODS', 0)) * pod_memory_mib();
    my $size = pod_memory_mib();
    return <<~"END";
        [memory]
        huge_pages = "${pool}MiB"
        [guest]
        default_memory = "${size}MiB"
        [timeouts]
        start = "10m"
        call = "5m"
        hang = "20m"
        END
}

# The image has no password, so the console logs in by credentials. A node that boots from the network gets its node.toml there.
sub first_configuration () {
    my @config = boot_medium() eq 'network' ? () : credential('fastiov.node.toml', node_toml());
    return (credential('agetty.autologin', 'root'), credential('login.noauth', 'yes'), @config);
}

sub boot_medium () {
    my $medium = get_var('BOOT_MEDIUM', 'disk');
    croak "BOOT_MEDIUM is '$medium'; accepted: disk, usb or network" if $medium !~ /\A(?:disk|usb|network)\z/x;
    return $medium;
}

# Blank disks to install on. The firmware drops the boot entry of a disk that has no place in its order.
sub target_disks () {
    my @options;
    for my $index (0 .. (get_var('TARGET_DISKS') ? count_setting('TARGET_DISKS', 4) : 0) - 1) {
        truncate path("target$index.raw")->touch->to_string, 16 * 2**30 or croak "making a disk: $!";
        push @options, "drive if=none,id=target$index,file=target$index.raw,format=raw,cache=unsafe,discard=unmap",
          "device virtio-blk-pci,drive=target$index,serial=target$index,addr=" . sprintf('%x,bootindex=%d', 24 + $index, 10 + $index);
    }
    return @options;
}

# OVMF has no driver for igb, so the network boot takes a virtio NIC.
sub boot_network () {
    return if boot_medium() ne 'network';
    return ('netdev tap,id=boot,ifname=eth0,script=no,downscript=no', 'device virtio-net-pci,addr=8,netdev=boot,romfile=,bootindex=1');
}

sub disks () {
    return (NUMDISKS => 1, HDD_1 => get_var('HDD_2'), HDDSERIAL_1 => 'lab') if boot_medium() eq 'network';
    my @stick = boot_medium() eq 'usb' ? (USBBOOT => 1, HDDMODEL_1 => 'usb-storage') : ();
    my @first = get_var('TARGETS_FIRST') ? () : (BOOT_HDD_IMAGE => 1);
    return (@first, NUMDISKS => get_var('HDD_3') ? 3 : 2, HDDSIZEGB_1 => 32, HDDSERIAL_2 => 'lab', HDDSERIAL_3 => 'releases', @stick);
}

sub firmware () {
    my @options = get_var('UNFIT') ? () : 'device intel-iommu,intremap=on,caching-mode=on';
    # Only system management mode may write the keys.
    push @options, 'global driver=cfi.pflash01,property=secure,value=on' if get_var('SECURE_BOOT');
    push @options, 'global usb-storage.bootindex=20' if get_var('TARGETS_FIRST');
    return @options;
}

sub describe_machine () {
    my @options = ('nodefaults', "qmp unix:$MONITOR,server=on,wait=off", firmware(), network());
    push @options, boot_network(), target_disks(), first_configuration();
    # As in the lab: TCG's processors share one counter, but can't say so.
    push @options, 'accel tcg,thread=multi,tb-size=1024', 'smbios type=11,value=io.systemd.stub.kernel-cmdline-extra=tsc=reliable'
      if get_var('QEMU_NO_KVM');
    my %settings = (
        QEMUMACHINE => 'q35,kernel-irqchip=split,sata=off,smbus=off,i8042=off',
        QEMUCPU => get_var('UNFIT') ? 'max,svm=off,vmx=off' : 'max',
        QEMU_APPEND => join(' -', @options),
        UEFI => 1,
        disks(),
        # This leaves out the controller of a drive that is not there.
        CDMODEL => 'ide-cd',
        QEMU_VIDEO_DEVICE_OPTIONS => 'romfile=',
        map { $_ => 1 } qw(OFFLINE_SUT QEMU_NO_TABLET QEMU_NO_FDC_SET QEMU_DISABLE_SNAPSHOTS NOVIDEO),
    );
    set_var($_, $settings{$_}) for keys %settings;
    return;
}

1;
