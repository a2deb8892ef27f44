# A UKI with one byte changed doesn't run, and the firmware goes on to the stick. That has the same signed UKI
# and a state of its own, as a thief would bring, and the TPM does not give it the disk's key.
use Mojo::Base 'FastIOV::Update', -signatures;

my $DISK = '/dev/disk/by-id/virtio-target0';

# The UKI would boot as well with either level.
sub set_log_level ($self, $esp, $level) {
    my $uki = "$esp/EFI/Linux/fastiov_" . $self->this_version . '.efi';
    return $self->output_of(<<~"END");
        at=\$(grep -abo 'console=ttyS0,115200 loglevel=' $uki | cut -d: -f1)
        printf $level | dd of=$uki bs=1 seek=\$((at + 30)) conv=notrunc,fsync
        END
}

sub run ($self, @) {
    my $pcrs = 'cat /sys/class/tpm/tpm0/pcr-sha256/{7,12,13}';
    my $sealed_to = $self->output_of($pcrs);
    $self->set_log_level('/boot', 5);
    $self->type_line('systemctl reboot');
    $self->await('logged in to');
    $self->expect_equal('the disk that has booted', $self->disks_of(q{/}, 'TRAN'), 'usb');
    $self->await_on_serial_port('Error loading \EFI\Linux\fastiov_');

    $self->expect_equal("the stick's other PCRs", $self->output_of($pcrs), $sealed_to);
    $self->expect_refusal(q{}, "systemd-cryptsetup attach loot $DISK-part6 - tpm2-device=auto,headless", 'policy does not match');

    $self->output_of("mount --mkdir $DISK-part1 /run/esp");
    $self->set_log_level('/run/esp', 4);
    $self->type_line('systemctl reboot');
    $self->await('disk target0;');
    $self->expect_running;
    $self->expect_state_kept;
    return;
}

1;
