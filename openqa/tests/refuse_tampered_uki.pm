# A UKI with one byte changed doesn't run. The firmware goes on to the stick, which has the true one.
use Mojo::Base 'FastIOV::Update', -signatures;

# The UKI would boot as well with either level.
sub set_log_level ($self, $level) {
    my $uki = '/boot/EFI/Linux/fastiov_' . $self->this_version . '.efi';
    return $self->output_of(<<~"END");
        at=\$(grep -abo 'console=ttyS0,115200 loglevel=' $uki | cut -d: -f1)
        printf $level | dd of=$uki bs=1 seek=\$((at + 30)) conv=notrunc,fsync
        END
}

sub run ($self, @) {
    $self->set_log_level(5);
    $self->type_line('systemctl reboot');
    # The disk's systemd-boot ran first, and so has chosen the disk for /usr and the state.
    $self->await_boot($self->this_version);
    $self->expect_text('the command line', $self->output_of('cat /proc/cmdline'), 'loglevel=4');
    $self->await_on_serial_port('Error loading \EFI\Linux\fastiov_');
    $self->set_log_level(4);
    return;
}

1;
