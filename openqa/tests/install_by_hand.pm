# Nothing is written until the choice of disk is clear. The installed node then runs from that disk alone, with the stick left in.
use Mojo::Base 'FastIOV::Test', -signatures;
use Carp 'croak';

my $TARGET = '/dev/disk/by-id/virtio-target0';
my $IDENTITY = 'cat /etc/machine-id /etc/ssh/ssh_host_ed25519_key.pub';

sub run ($self, @) {
    my $config = $self->output_of('cat /etc/fastiov/node.toml /etc/cni/fastiov.d/*');
    my @identity = split /\n/x, $self->output_of($IDENTITY);
    $self->expect_refusal(q{}, 'fastiovctl install', '2 disks would do: name one');
    $self->expect_refusal(q{}, 'fastiovctl install /dev/sda', '/dev/sda is in use');
    $self->expect_refusal("blockdev --setro /dev/disk/by-id/virtio-target1; echo precious >$TARGET", 'fastiovctl install', 'holds data: name it');
    $self->expect_equal('the data', $self->output_of("head -1 $TARGET"), 'precious');

    $self->expect_text('the installer', $self->output_of('fastiovctl install target0'), 'The next boot is from');
    $self->expect_refusal(q{}, "fastiovctl install $TARGET", 'holds FastIOV OS already');
    $self->output_of("fastiovctl install --reinstall $TARGET");
    $self->type_line('systemctl reboot');
    $self->await('disk target0;');
    $self->expect_running;
    $self->expect_equal("the disk of $_", $self->disks_of($_, 'SERIAL'), 'target0') for qw(/ /dev/mapper/usr);
    $self->expect_equal('the configuration', $self->output_of('cat /etc/fastiov/node.toml /etc/cni/fastiov.d/*'), $config);
    my $identity = $self->output_of($IDENTITY);
    croak "the installed node has the stick's identity" if grep { index($identity, $_) >= 0 } @identity;
    return;
}

1;
