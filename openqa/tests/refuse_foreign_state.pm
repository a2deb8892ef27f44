# The stick has the same signed UKI and a state of its own, as a thief would bring. The TPM does not give it the disk's key.
use Mojo::Base 'FastIOV::Update', -signatures;

my $PCRS = 'cat /sys/class/tpm/tpm0/pcr-sha256/{7,12,13}';

sub run ($self, @) {
    my $sealed_to = $self->output_of($PCRS);
    $self->output_of(q{efibootmgr --bootnext $(efibootmgr | sed -n 's/^Boot\(....\).*USB.*/\1/p')});
    $self->type_line('systemctl reboot');
    $self->await('logged in to');
    $self->expect_equal('the disk that has booted', $self->disks_of(q{/}, 'TRAN'), 'usb');
    $self->expect_equal("the stick's other PCRs", $self->output_of($PCRS), $sealed_to);
    my $attach = 'systemd-cryptsetup attach loot /dev/disk/by-id/virtio-target0-part6 - tpm2-device=auto,headless';
    $self->expect_refusal(q{}, $attach, 'Failed to unseal secret using TPM2: Operation not permitted');

    $self->type_line('systemctl reboot');
    $self->await('disk target0;');
    $self->expect_running;
    $self->expect_state_kept;
    return;
}

1;
