# The PF comes after the boot, under a new name, with no link and with other IOMMU groups. Its pool comes up with it.
use Mojo::Base 'FastIOV::Test', -signatures;
use Carp 'croak';
use FastIOV::Machine qw(set_link vf_count);

my $GROUPS = 'echo $(readlink /sys/bus/pci/drivers/vfio-pci/*/iommu_group)';

sub run ($self, @) {
    my $groups = $self->output_of($GROUPS);
    $self->output_of(<<~'END');
        echo 'blacklist igb' >/etc/modprobe.d/late.conf
        printf '[Match]\nDriver=igb\n[Link]\nName=renamed0\n' >/etc/systemd/network/10-renamed.link
        END
    set_link(0);
    $self->type_line('systemctl reboot');
    $self->await('logged in to');
    $self->expect_running;
    $self->expect_equal('VFs without the PF', $self->json_of('fastiovctl status --json')->{vfs}{total}, 0);

    # The kernel gives the lowest free number, so a VF takes the one of the sound card.
    my $count = vf_count();
    $self->output_of(<<~"END");
        echo 1 >\$(dirname \$(grep -l 0x040300 /sys/bus/pci/devices/*/class))/remove
        modprobe igb
        until [ \$(fastiovctl vfs | grep -c renamed0) = $count ]; do sleep 1; done
        END
    croak 'the IOMMU groups have kept their numbers' if $self->output_of($GROUPS) eq $groups;
    $self->expect_refusal(q{}, 'fastiovctl check', 'no link');
    set_link(1);
    $self->output_of('until fastiovctl check; do sleep 1; done');
    return;
}

1;
