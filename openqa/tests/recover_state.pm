# A cleared TPM, or a boot that differs from the sealed one, has the console ask for the recovery key. With no answer the node
# boots again. `seal` mends the first, and `suspend` lets the second through.
use Mojo::Base 'FastIOV::Update', -signatures;
use FastIOV::Machine 'type_on_serial_port';

# TPM2_Clear, with the lockout hierarchy's empty password.
my $CLEAR = '80020000001b000001264000000a00000009400000090000000000' =~ s/(..)/\\x$1/grx;

sub reboot ($self, $key = undef, $prompt = 0) {
    $self->type_line('systemctl reboot');
    if ($key) {
        $self->await_on_serial_port('Please enter recovery key', $prompt);
        type_on_serial_port("$key\n");
    }
    return $self->await_boot($self->this_version);
}

sub run ($self, @) {
    my $key = $self->output_of('fastiovctl encryption recovery-key');
    $self->output_of("exec 3<>/dev/tpmrm0; printf '$CLEAR' | dd bs=27 iflag=fullblock status=none >&3; head -c 10 <&3 >/dev/null");
    $self->reboot($key, 2);
    $self->expect_refusal(q{}, 'fastiovctl check', 'would ask for the recovery key');
    $self->output_of('fastiovctl encryption seal');
    $self->reboot;

    # Secure Boot ignores an entry's arguments, and they are measured all the same.
    my $entry = 'sort-key a\nefi /EFI/Linux/fastiov_' . $self->this_version . '.efi\noptions planted\n';
    $self->output_of("mkdir -p /boot/loader/entries; printf '$entry' >/boot/loader/entries/planted.conf");
    $self->reboot($key, 3);
    $self->expect_equal('planted arguments', $self->output_of('grep -c planted /proc/cmdline || true'), 0);
    $self->output_of('fastiovctl encryption suspend');
    $self->expect_refusal(q{}, 'fastiovctl check', 'suspended');
    $self->reboot;
    $self->expect_sealed;
    $self->expect_state_kept;
    return;
}

1;
